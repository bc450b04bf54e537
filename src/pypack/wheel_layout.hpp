// Rules for the members of a wheel, which both its writer and its audit apply.
#pragma once

#include "base/files.hpp"
#include "base/zip_format.hpp"

namespace km {

// PyPI refuses a file that unpacks to more than this, and to more than 50 times its size.
constexpr uint64_t kPypiRatioFrom = 64 << 20;
constexpr uint64_t kPypiMaxRatio = 50;

// Beside the wheels, it holds copies of them under PEP 825 names.
constexpr const char* kVariantsFolder = "variants";

// In the .dist-info of a wheel that kernmill built.
constexpr const char* kBuildRecord = "kernmill.json";

inline bool is_wheel(const fs::path& path) { return path.extension() == ".whl" && is_file(path); }

// The first `*.dist-info/<leaf>`, or null.
const ZipMember* find_info(const std::vector<ZipMember>& members, std::string_view leaf);

// Those of `paths` that occur twice, or are also the folder of another.
Strings clashing_paths(std::vector<std::string_view> paths);

// The distinct top-level folders whose names end in `suffix`, sorted.
Strings top_folders(const std::vector<ZipMember>& members, std::string_view suffix);

// What "name-1.0.dist-info" or "name-1.0.data" says. The version is empty if there is none.
struct FolderName {
  std::string name;
  std::string version;
};
FolderName parse_folder_name(std::string_view folder);

// RECORD cannot list its own signature.
bool is_record_signature(std::string_view path, const std::string& dist_info);

}  // namespace km
