#include "dropin/staged_wheel.hpp"

#include "audit/known_libraries.hpp"
#include "audit/usage.hpp"
#include "base/archive.hpp"
#include "dropin/elf_marks.hpp"
#include "formats/cuda_libraries.hpp"

namespace km {
namespace {

constexpr const char* kOpenMp = "libgomp.so.1";

// From site-packages, with a leading slash. Empty for a file that is installed elsewhere.
fs::path installed_folder(const std::string& member) {
  const Strings names = split(member, "/");
  if (!names[0].ends_with(".data")) return ("/" / fs::path(member)).parent_path();
  if (names.size() < 3 || !is_one_of(names[1], {"platlib", "purelib"})) return {};
  return installed_folder(join({names.begin() + 2, names.end()}, "/"));
}

std::string from_origin(const fs::path& origin, const fs::path& folder) {
  const std::string way = folder.lexically_relative(origin);
  return way == "." ? "$ORIGIN" : "$ORIGIN/" + way;
}

}  // namespace

StagedWheel::StagedWheel(const fs::path& wheel, fs::path dir) : dir_(std::move(dir)) {
  unpack(wheel, dir_, [](std::string_view member) { return std::string(member); });
  for (const std::string& name : list_files(dir_)) {
    if (!is_binary(file_start(dir_ / name, 64), name)) continue;
    binaries_.push_back(scan_binary_file(dir_ / name, name));
    libraries_.push_back(name);
  }
}

bool StagedWheel::uses_torch() const { return std::ranges::any_of(binaries_, km::uses_torch); }

Strings StagedWheel::cuda_libraries() const {
  Strings names;
  for (const Binary& binary : binaries_) {
    for (const std::string& name : binary.elf.needed) {
      if (is_cuda_library(name) && std::ranges::count(binaries_, name, &Binary::name) == 0)
        append_new(names, {name});
    }
  }
  return names;
}

void StagedWheel::bundle_openmp(const std::string& compiler, const std::string& folder) {
  const auto needs_it = [](const Binary& binary) { return contains(binary.elf.needed, kOpenMp); };
  if (uses_torch() || std::ranges::none_of(binaries_, needs_it) ||
      std::ranges::count(binaries_, kOpenMp, &Binary::name) > 0)
    return;
  const fs::path file = output_of({compiler, "-print-file-name=libgomp.so"}).value_or("");
  if (!file.is_absolute()) return;
  libraries_.push_back(folder + "/" + kOpenMp);
  write_file(dir_ / libraries_.back(), read_file(file));
}

Strings StagedWheel::folders_with(const std::string& library,
                                  const std::optional<Version>& cuda) const {
  Strings folders;
  for (const std::string& member : libraries_) {
    if (fs::path(member).filename() == library && !installed_folder(member).empty())
      folders.push_back(installed_folder(member));
  }
  if (!folders.empty()) return folders;
  const KnownLibrary* known = known_library(library);
  if (known != nullptr && known->provider == Provider::torch) return {"/torch/lib"};
  const std::string folder = cuda ? cuda_library_folder(library, cuda->major()) : "";
  return folder.empty() ? Strings{} : Strings{"/" + folder};
}

void StagedWheel::set_search_paths(const std::optional<Version>& cuda) const {
  for (const Binary& binary : binaries_) {
    Strings path = binary.elf.search_path;
    std::erase_if(path,
                  [](auto& entry) { return !starts_with_any(entry, {"$ORIGIN", "${ORIGIN}"}); });
    const fs::path origin = installed_folder(binary.path);
    for (const std::string& library : origin.empty() ? Strings{} : binary.elf.needed) {
      Strings ways;
      for (const std::string& folder : folders_with(library, cuda))
        ways.push_back(from_origin(origin, folder));
      // Of several copies, the nearest.
      if (!ways.empty()) append_new(path, {std::ranges::min(ways, {}, &std::string::size)});
    }
    // The audit reports a path that could not be changed.
    set_search_path(dir_ / binary.path, path);
  }
}

}  // namespace km
