#include "audit/artifact_builder.hpp"

#include <fcntl.h>
#include <unistd.h>

namespace km {
namespace {

// Torch's own wheel needs 5 MiB.
constexpr uint64_t kMostKept = uint64_t{96} << 20;

uint64_t footprint(const Binary& binary) {
  uint64_t bytes = sizeof(Binary) + binary.export_hashes.size() * sizeof(size_t);
  for (const auto& [name, library, version, weak] : binary.imports)
    bytes += sizeof(Import) + name.size() + library.size() + version.size();
  for (const auto& [library, version] : binary.elf.version_needs)
    bytes += sizeof(VersionNeed) + library.size() + version.size();
  for (const Strings* list :
       {&binary.elf.needed, &binary.elf.search_path, &binary.elf.version_definitions}) {
    for (const std::string& text : *list) bytes += sizeof(std::string) + text.size();
  }
  return bytes;
}

}  // namespace

void ArtifactBuilder::add_binary(const std::string& path, const std::function<Binary()>& scan) {
  Binary binary;
  try {
    binary = scan();
  } catch (const Error& error) {
    return add_damage(path, error.what());
  }
  // A 32-bit launcher, as installers ship them.
  if (binary.cpu.empty()) return;
  const std::lock_guard lock(mutex_);
  if ((kept_ += footprint(binary)) > kMostKept) {
    throw TooManySymbols(fmt::format("the symbol tables of {} take over {}",
                                     display_path(artifact_.path), format_size(kMostKept)),
                         "audit its libraries one by one");
  }
  artifact_.binaries.push_back(std::move(binary));
}

void ArtifactBuilder::add_other(const std::string& path, std::string_view bytes) {
  if (path.ends_with(".py") && has_any(bytes, {"CDLL", "LoadLibrary", "load_library", "load_module",
                                               "dlopen", "add_dll_directory"})) {
    const std::lock_guard lock(mutex_);
    artifact_.preloads = true;
    artifact_.preloads_globally |= has(bytes, "RTLD_GLOBAL");
  }
  if (!is_named_as_library(path) ||
      starts_with_any(bytes, {"\177ELF", "\xce\xfa\xed\xfe", "INPUT", "GROUP", "/* GNU ld"})) {
    return;
  }
  add_damage(path, bytes.empty() ? "it is empty"
                   : bytes.starts_with("version https://git-lfs")
                       ? "it is a Git LFS pointer, not the library"
                       : "it is not a library");
}

void ArtifactBuilder::add_file(const std::string& path, const fs::path& file) {
  const uint64_t size = fs::file_size(file);
  artifact_.size += size;
  const std::string start =
      file_start(file, path.ends_with(".py") ? std::min(size, kLargestSource) : kStart);
  if (!is_binary(start, path)) return add_other(path, start);
  add_binary(path, [&] { return scan_binary_file(file, path); });
}

void ArtifactBuilder::add_damage(const std::string& path, const std::string& cause) {
  const std::lock_guard lock(mutex_);
  artifact_.findings.push_back(
      {"damaged-file", path, "cannot be read", {cause}, "build, copy or download it again"});
}

void ArtifactBuilder::finish() {
  std::ranges::stable_sort(artifact_.binaries, {}, &Binary::path);
  std::ranges::stable_sort(artifact_.findings, {}, &Finding::file);
}

}  // namespace km
