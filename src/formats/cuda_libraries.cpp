#include "formats/cuda_libraries.hpp"

#include "base/embedded.hpp"
#include "formats/document.hpp"

namespace km {
namespace {

struct Library {
  std::string name;
  std::string part;        // of the `nvidia` package; empty for the driver's
  bool in_toolkit = true;  // from CUDA 13 on, those share one folder
};

std::vector<Library> linkable_libraries() {
  const Value table = parse_toml(embedded("libraries.toml"), "libraries.toml");
  std::vector<Library> all;
  for (const char* provider : {"driver", "cuda"}) {
    for (const Value& entry : table.find(provider).entries()) {
      if (const Value folder = entry.find("folder"))
        all.push_back({entry.key(), folder.string(), !entry.find("apart").boolean_or(false)});
    }
  }
  return all;
}

const Library* find_library(std::string_view name) {
  static const std::vector<Library> libraries = linkable_libraries();
  if (name.starts_with("lib") && has(name, ".so")) name = name.substr(3, name.find(".so") - 3);
  const auto found = std::ranges::find(libraries, name, &Library::name);
  return found == libraries.end() ? nullptr : &*found;
}

}  // namespace

bool is_cuda_library(const std::string& name) { return find_library(name) != nullptr; }

bool comes_with_toolkit(const std::string& name) {
  const Library* library = find_library(name);
  return library != nullptr && library->in_toolkit;
}

std::string cuda_library_folder(const std::string& name, int cuda_major) {
  const Library* library = find_library(name);
  if (library == nullptr || library->part.empty()) return {};
  return library->in_toolkit && cuda_major >= 13 ? fmt::format("nvidia/cu{}/lib", cuda_major)
                                                 : fmt::format("nvidia/{}/lib", library->part);
}

}  // namespace km
