#include "pipeline/link_libraries.hpp"

#include "formats/cuda_libraries.hpp"
#include "objects/elf.hpp"

namespace km {
namespace {

// Empty if the toolkit has no file of it.
fs::path toolkit_model(const Goal& goal, const CudaLibrary& library) {
  const fs::path dir = goal.toolchain.cuda->cudart.parent_path();
  const std::string file = "lib" + library.name + ".so";
  for (const fs::path& model : {dir / "stubs" / file, dir / file}) {
    if (is_file(model)) return model;
  }
  return {};
}

std::string soname_in(const fs::path& file) {
  return parse_elf(MappedFile(file).bytes(), file, [](std::string_view) {}).soname;
}

StubbedLibrary toolkit_library(const Goal& goal, const std::string& name) {
  const CudaLibrary& library = *cuda_library(name);
  const Version& cuda = *goal.binary.needs.cuda;
  const fs::path model = toolkit_model(goal, library);
  const std::string soname = model.empty() ? library.soname(cuda.major()) : soname_in(model);
  const std::string folder = library.folder(cuda.major());
  const Value& origin = goal.binary.spec->main().origin;
  if (name == library.name && soname.empty()) {
    origin.fail(fmt::format("links to {}, which this toolkit of CUDA {} lacks", name, cuda.str()),
                "add it to the toolkit, or write its SONAME in `libraries`");
  }
  if (name == library.name || name == soname) return {soname, model, folder};
  if (library.is_false_soname(name) || !library.suits(name, cuda.major())) {
    origin.fail(fmt::format("links to {}, but CUDA {} has {}", name, cuda.str(),
                            soname.empty() ? "no such file" : soname),
                fmt::format("write \"{}\" in `libraries`, which suits every CUDA", library.name));
  }
  return {name, {}, folder};
}

void offer_toolkit(const Goal& goal, LinkLibraries& libraries) {
  const int major = goal.binary.needs.cuda->major();
  for (const CudaLibrary& library : cuda_libraries()) {
    // Nothing else would be found from a variant's folder.
    if (library.name == "cudart" || !(library.of_driver() || library.with_torch)) continue;
    if (const fs::path model = toolkit_model(goal, library); !model.empty()) {
      libraries.offered.push_back({soname_in(model), model, library.folder(major), true});
    }
  }
}

// Such as libnvptxcompiler_static.a. The toolkit has them only for its own CPU.
fs::path toolkit_archive(const Goal& goal, const std::string& name) {
  const auto& cuda = goal.toolchain.cuda;
  if (!cuda || cuda->static_cudart.empty()) return {};
  const fs::path file = cuda->cudart.parent_path() / ("lib" + name + ".a");
  return (name.ends_with("_static") || name == "culibos") && is_file(file) ? file : fs::path();
}

void add_runtime(const Goal& goal, LinkLibraries& libraries) {
  const CellBinary& binary = goal.binary;
  const Toolkit& cuda = *goal.toolchain.cuda;
  const bool asked = contains(binary.spec->link.libraries, "cudart");
  // Without Torch, nothing else in the process brings a CUDA runtime.
  if (!asked && !binary.needs.torch && !cuda.static_cudart.empty()) {
    libraries.archives.push_back(goal.cuda_path(cuda.static_cudart));
    return;
  }
  const int major = binary.needs.cuda->major();
  libraries.stubbed.push_back({cuda_library("cudart")->soname(major), cuda.cudart,
                               cuda_library_folder("cudart", major),
                               !binary.spec->defaults.links_toolkit && !asked});
}

std::vector<SdkLibrary> framework_libraries(const Goal& goal) {
  const BinarySpec* spec = goal.binary.spec;
  const bool python = !spec->module.empty() && spec->full_python() && !spec->stable_abi;
  std::vector<SdkLibrary> libraries = goal.toolchain.framework.libraries;
  std::erase_if(libraries, [&](const SdkLibrary& library) {
    return (library.cuda && !goal.binary.needs.cuda) || (library.python && !python);
  });
  return libraries;
}

}  // namespace

std::string toolkit_file(const Goal& goal, const fs::path& file) {
  const std::string& dir = goal.toolchain.cuda->tree.dir;
  return goal.cuda_path(dir.empty() ? file : file.lexically_relative(dir));
}

LinkLibraries link_libraries(const Goal& goal) {
  const CellBinary& binary = goal.binary;
  LinkLibraries libraries;
  for (const SdkLibrary& library : framework_libraries(goal)) {
    libraries.stubbed.push_back(
        {library.soname, {}, binary.needs.torch ? "torch/lib" : "tvm_ffi/lib"});
  }
  if (binary.needs.cuda) add_runtime(goal, libraries);
  if (binary.needs.cuda && binary.spec->defaults.links_toolkit) offer_toolkit(goal, libraries);
  for (const std::string& name : binary.spec->link.libraries) {
    // Every link has one, and a search would find the pinned compiler's, which is too new.
    if (name == "stdc++" ||
        std::ranges::count(libraries.stubbed, name, &StubbedLibrary::soname) > 0)
      continue;
    if (!is_cuda_library(name)) {
      if (has(name, ".so")) {
        libraries.stubbed.push_back({name});
      } else if (const fs::path archive = toolkit_archive(goal, name); !archive.empty()) {
        libraries.toolkit_archives.push_back(archive);
      } else {
        libraries.searched.push_back(name);
      }
    } else if (binary.needs.cuda && name != "cudart") {
      const StubbedLibrary library = toolkit_library(goal, name);
      if (std::ranges::count(libraries.stubbed, library.soname, &StubbedLibrary::soname) == 0)
        libraries.stubbed.push_back(library);
    }
  }
  return libraries;
}

Strings search_path(const Goal& goal, const LinkLibraries& libraries) {
  const CellBinary& binary = goal.binary;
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
  const BinarySpec* spec = binary.spec;
  for (const CellBinary& other : goal.cell.binaries) {
    if (!other.spec->in_variant && !other.spec->is_static &&
        contains(spec->link.targets, other.spec->name))
      append_new(path, {from_origin(folder_of(other))});
  }
  for (const std::string& folder : spec->link.rpath) {
    append_new(folder.starts_with("$ORIGIN") ? path : folders, {folder});
  }
  for (const std::string& folder : folders) {
    append_new(path, {from_origin("/" / fs::path(folder))});
    if (!goal.site_packages.empty()) append_new(path, {goal.site_packages + "/" + folder});
  }
  return path;
}

}  // namespace km
