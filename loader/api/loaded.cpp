#include "loader/api/loaded.hpp"

#include <link.h>

#include <mutex>

#include "base/hash.hpp"
#include "loader/api/libtorch.hpp"
#include "loader/api/python_shim.hpp"
#include "loader/api/tvm_runtime.hpp"
#include "loader/symbols.hpp"

namespace km::loader {
namespace {

constexpr std::string_view kFunctionPrefix = "__tvm_ffi_";

struct Registry {
  // Recursive, since a kernel's initialiser may load another.
  std::recursive_mutex mutex;
  std::map<std::string, LoadedLibrary> by_digest;
  std::map<std::string, std::string> operator_libraries;  // digests, by the kernel's id
  std::map<std::string, std::string> companions;          // digests, by SONAME
  Strings paths;
};

// Never destroyed, so that threads may outlive `main`.
Registry& registry() {
  static auto& one = *new Registry();
  return one;
}

std::string digest_in(const Resolution& kernel, const std::string& file) {
  const auto& digests = kernel.metadata.digests;
  if (digests && digests->algorithm == "sha256" && digests->files.contains(file))
    return digests->files.at(file);
  return hex_to_base64(sha256_file(kernel.contents->dir / file));
}

// The path of a loaded library with this file name, or an empty one.
std::string loaded_path(const std::string& file_name) {
  std::pair<std::string, std::string> search{"/" + file_name, ""};
  const auto visit = [](dl_phdr_info* info, size_t, void* data) {
    auto& [ending, found] = *static_cast<decltype(search)*>(data);
    if (std::string_view(info->dlpi_name).ends_with(ending)) found = info->dlpi_name;
    return 0;
  };
  dl_iterate_phdr(visit, &search);
  return search.second;
}

// The kernel's own files among those that it needs, and that those need, with their digests.
std::map<std::string, std::string> companions_of(const Resolution& kernel, Strings needed) {
  std::map<std::string, std::string> found;
  while (!needed.empty()) {
    const std::string name = needed.back();
    needed.pop_back();
    for (const std::string& file : kernel.contents->files) {
      if (!("/" + file).ends_with("/" + name) || found.contains(name)) continue;
      found[name] = digest_in(kernel, file);
      append(needed, read_elf(kernel.contents->dir / file).needed);
    }
  }
  return found;
}

// The dynamic loader would give it the one that is loaded, whatever that holds.
void check_companions(const std::map<std::string, std::string>& companions) {
  for (const auto& [name, digest] : companions) {
    const auto other = registry().companions.find(name);
    if (other != registry().companions.end() && other->second != digest)
      throw Misfit(
          fmt::format("has its own {}, and another kernel has loaded a different one", name));
  }
}

// Torch ends the process if a namespace is defined twice. Returns where Python or the program has
// loaded this very library from, if it has.
std::string check_namespace(const std::string& id, const Library& library,
                            const std::string& digest) {
  const auto ours = registry().operator_libraries.find(id);
  const bool is_ours = ours != registry().operator_libraries.end();
  const std::string path = is_ours ? "" : loaded_path(fs::path(library.file).filename());
  if (is_ours || (!path.empty() && hex_to_base64(sha256_file(path)) != digest))
    throw Misfit(fmt::format("defines the operators {}, as another build in this process has", id));
  return path;
}

// dlopen goes by the name first, and would give the library that had this path before.
std::string unused_spelling(const fs::path& path) {
  std::string spelling = path;
  while (contains(registry().paths, spelling)) spelling.insert(spelling.rfind('/'), "/.");
  if (spelling != path && loaded_library(spelling) != nullptr)
    throw Misfit("was overwritten in place while this process had it loaded");
  return spelling;
}

}  // namespace

LoadedLibrary& LoadedLibrary::open(const Resolution& kernel, const Library& library) {
  const std::string digest = digest_in(kernel, library.file);
  const auto companions = companions_of(kernel, library.elf.needed);
  Registry& all = registry();
  const std::lock_guard lock(all.mutex);
  check_companions(companions);
  if (const auto found = all.by_digest.find(digest); found != all.by_digest.end())
    return found->second;

  const std::string& id = kernel.metadata.id;
  const bool has_operators = library.torch && !id.empty();
  LoadedLibrary loaded;
  if (has_operators) loaded.path_ = check_namespace(id, library, digest);
  if (loaded.path_.empty()) loaded.path_ = unused_spelling(kernel.contents->dir / library.file);
  if (library.torch) load_from_libtorch(library.elf.needed);
  loaded.handle_ = open_without_python(loaded.path_, library.elf);
  if (loaded.handle_ == nullptr) {
    const char* cause = dlerror();
    throw Misfit(fmt::format("does not load: {}", cause != nullptr ? cause : "no reason is given"));
  }
  if (library.tvm_module) loaded.module_ = tvm::load_module(loaded.path_);
  all.paths.push_back(loaded.path_);
  all.companions.insert(companions.begin(), companions.end());
  if (has_operators) all.operator_libraries[id] = digest;
  return all.by_digest[digest] = loaded;
}

kernmill_function LoadedLibrary::function(const std::string& name) {
  using Entry = std::remove_pointer_t<decltype(kernmill_function::entry)>;
  if (Entry* entry = symbol_in<Entry>(handle_, (std::string(kFunctionPrefix) + name).c_str()))
    return {entry, nullptr};
  if (module_ == nullptr) return {};
  const std::lock_guard lock(registry().mutex);
  kernmill_function& found = module_functions_[name];
  if (found.entry == nullptr) found = tvm::module_function(module_, name.c_str());
  return found;
}

Strings LoadedLibrary::function_names() const {
  Strings names;
  if (!is_file(path_)) return names;
  parse_elf(MappedFile(path_).bytes(), path_, [&](std::string_view name) {
    if (name.starts_with(kFunctionPrefix) && !name.starts_with("__tvm_ffi__"))
      names.emplace_back(name.substr(kFunctionPrefix.size()));
  });
  std::ranges::sort(names);
  return names;
}

}  // namespace km::loader
