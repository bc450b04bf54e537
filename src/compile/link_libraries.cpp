#include "compile/link_libraries.hpp"

#include "formats/cuda_libraries.hpp"
#include "formats/elf.hpp"

namespace km {
namespace {

StubbedLibrary toolkit_library(const Target& target, const std::string& name) {
  const std::string folder = cuda_library_folder(name, target.binary.needs.cuda->major());
  if (has(name, ".so")) return {name, {}, folder};
  const fs::path dir = target.toolchain.cuda->cudart.parent_path();
  const std::string file = "lib" + name + ".so";
  for (const fs::path& model : {dir / "stubs" / file, dir / file}) {
    if (is_file(model)) return {read_elf(model).soname, model, folder};
  }
  // The driver's keep their names from release to release.
  if (folder.empty()) return {file + ".1"};
  target.binary.spec->origin.fail(
      fmt::format("links to {}, which is not in the toolkit of CUDA {}", name,
                  target.binary.needs.cuda->str()),
      fmt::format("give its SONAME in `libraries`, like \"{}.2\", and its `headers`", file));
}

void add_runtime(const Target& target, LinkLibraries& libraries) {
  const CellBinary& binary = target.binary;
  const Toolkit& cuda = *target.toolchain.cuda;
  const bool asked = binary.spec != nullptr && contains(binary.spec->libraries, "cudart");
  // Without Torch, nothing else in the process brings a CUDA runtime.
  if (!asked && !binary.needs.torch && !cuda.static_cudart.empty()) {
    libraries.archives.push_back(target.cuda_path(cuda.static_cudart));
    return;
  }
  const int major = binary.needs.cuda->major();
  libraries.stubbed.push_back({fmt::format("libcudart.so.{}", major), cuda.cudart,
                               cuda_library_folder("cudart", major),
                               binary.spec != nullptr && !asked});
}

std::vector<SdkLibrary> framework_libraries(const Target& target) {
  const TargetSpec* spec = target.binary.spec;
  const bool python =
      spec != nullptr && !spec->module.empty() && spec->full_python() && !spec->stable_abi;
  std::vector<SdkLibrary> libraries = target.toolchain.framework.libraries;
  std::erase_if(libraries, [&](const SdkLibrary& library) {
    return (library.cuda && !target.binary.needs.cuda) || (library.python && !python);
  });
  return libraries;
}

}  // namespace

LinkLibraries link_libraries(const Target& target) {
  const CellBinary& binary = target.binary;
  LinkLibraries libraries;
  for (const SdkLibrary& library : framework_libraries(target)) {
    libraries.stubbed.push_back(
        {library.soname, {}, binary.needs.torch ? "torch/lib" : "tvm_ffi/lib"});
  }
  if (binary.needs.cuda) add_runtime(target, libraries);
  if (binary.spec == nullptr) return libraries;
  for (const std::string& name : binary.spec->libraries) {
    // Every link has one, and a search would find the pinned compiler's, which is too new.
    if (name == "stdc++" ||
        std::ranges::count(libraries.stubbed, name, &StubbedLibrary::soname) > 0)
      continue;
    if (!is_cuda_library(name)) {
      if (has(name, ".so")) {
        libraries.stubbed.push_back({name});
      } else {
        libraries.searched.push_back(name);
      }
    } else if (binary.needs.cuda && name != "cudart") {
      libraries.stubbed.push_back(toolkit_library(target, name));
    }
  }
  return libraries;
}

Strings search_path(const Target& target, const LinkLibraries& libraries) {
  const CellBinary& binary = target.binary;
  if (binary.path.empty()) return {};
  const auto folder_of = [](const CellBinary& some) {
    return ("/" / fs::path(some.path)).parent_path();
  };
  const auto from_origin = [&](const fs::path& folder) {
    const std::string way = folder.lexically_relative(folder_of(binary));
    return way == "." ? "$ORIGIN" : "$ORIGIN/" + way;
  };
  Strings path;
  Strings folders;
  for (const StubbedLibrary& library : libraries.stubbed) {
    if (!library.folder.empty()) folders.push_back(library.folder);
  }
  if (const TargetSpec* spec = binary.spec) {
    for (const CellBinary& other : target.cell.binaries) {
      if (other.spec != nullptr && contains(spec->links, other.spec->name))
        append_new(path, {from_origin(folder_of(other))});
    }
    for (const std::string& folder : spec->rpath) {
      append_new(folder.starts_with("$ORIGIN") ? path : folders, {folder});
    }
  }
  for (const std::string& folder : folders) {
    append_new(path, {from_origin("/" / fs::path(folder))});
    if (!target.site_packages.empty()) append_new(path, {target.site_packages + "/" + folder});
  }
  return path;
}

}  // namespace km
