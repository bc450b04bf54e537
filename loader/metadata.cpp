#include "loader/metadata.hpp"

#include "base/glob.hpp"
#include "base/hash.hpp"
#include "base/utf8.hpp"
#include "formats/document.hpp"
#include "hub/metadata.hpp"
#include "loader/failure.hpp"

namespace km::loader {
namespace {

constexpr const char* kRebuild = "build or download the kernel again";

KernelMetadata read_fields(const Value& document) {
  KernelMetadata metadata{.name = read_kernel_name(document.find("name")),
                          .id = read_kernel_id(document.find("id")),
                          .backend = document.find("backend").find("type").string_or("")};
  if (const Value version = document.find("version")) metadata.version = version.integer();
  for (const std::string& text : document.find("backend").find("archs").strings()) {
    // As in the stock client, a spelling from a later builder is passed over.
    const auto arch = Arch::parse(text);
    if (arch && metadata.backend == "cuda") metadata.archs.push_back(*arch);
  }
  if (const Value digest = document.find("digest")) metadata.digests = read_digest_table(digest);
  for (const Value& item : document.find("kernel-depends").items())
    metadata.dependencies.push_back(read_dependency(item));
  return metadata;
}

}  // namespace

KernelMetadata parse_kernel_metadata(std::string_view text, const std::string& name) {
  try {
    return read_fields(parse_json(decode_text(text), name));
  } catch (const Error& error) {
    throw Failure(KERNMILL_UNVERIFIED, printable(error.what(), 2000), kRebuild);
  }
}

KernelMetadata read_kernel_metadata(const fs::path& file) {
  if (!is_file(file)) throw Failure(KERNMILL_UNVERIFIED, file.string() + " is missing", kRebuild);
  if (fs::file_size(file) > kLargestHubMetadata) {
    throw Failure(KERNMILL_UNVERIFIED,
                  fmt::format("{} is over {}", file.string(), format_size(kLargestHubMetadata)),
                  kRebuild);
  }
  return parse_kernel_metadata(read_file(file), file.string());
}

Strings kernel_files(const fs::path& dir) {
  Strings files = list_files(dir, [](const fs::path& folder) { return !leads_back(folder); });
  std::erase_if(files, is_bytecode);
  return files;
}

void refuse_faults(const fs::path& dir, const Strings& faults, const std::string& hint) {
  constexpr size_t kShown = 10;
  if (faults.empty()) return;
  std::string message = dir.string() + " fails verification:";
  for (size_t i = 0; i < std::min(faults.size(), kShown); ++i)
    message += "\n  " + printable(faults[i]);
  if (faults.size() > kShown) message += fmt::format("\n  and {} more", faults.size() - kShown);
  throw Failure(KERNMILL_UNVERIFIED, message, hint);
}

void verify_digests(const fs::path& dir, const Strings& files, const Digests& digests,
                    const std::string& hint) {
  const auto digest_of = [&](const std::string& file) {
    const std::string hex = digest_file(digests.algorithm, dir / file);
    if (hex.empty()) throw_errno("read", dir / file);
    return hex_to_base64(hex);
  };
  refuse_faults(dir, digest_faults(digests.files, files, digest_of), hint);
}

}  // namespace km::loader
