#include "formats/cuda_libraries.hpp"

#include "base/embedded.hpp"
#include "formats/document.hpp"

namespace km {
namespace {

CudaLibrary read_cuda_library(const Value& entry) {
  CudaLibrary library{.name = entry.key(),
                      .part = entry.find("folder").string(),
                      .package = entry.find("package").string_or(""),
                      .in_toolkit = !entry.find("apart").boolean_or(false),
                      .with_torch = entry.find("torch").boolean_or(false),
                      .has_major = entry.find("major").boolean_or(false),
                      .headers = entry.find("headers").strings()};
  if (const Value soname = entry.find("soname"); soname.type() == Value::Type::table) {
    for (const Value& number : soname.entries())
      library.numbers[std::stoi(number.key())] = number.string();
  } else {
    library.number = soname.string_or("");
  }
  for (const Value& release : entry.find("releases").entries())
    library.releases[Version::parse(release.key()).value()] = release.string();
  return library;
}

// 11 for libcudart.so.11.0.
std::optional<int> soname_number(const std::string& file) {
  const size_t at = file.find(".so.");
  const auto version = at == std::string::npos ? std::nullopt : Version::parse(file.substr(at + 4));
  return version ? std::optional(version->major()) : std::nullopt;
}

}  // namespace

std::string CudaLibrary::soname(int cuda_major) const {
  const std::string own = numbers.contains(cuda_major) ? numbers.at(cuda_major)
                          : has_major                  ? std::to_string(cuda_major)
                                                       : number;
  return own.empty() ? "" : fmt::format("lib{}.so.{}", name, own);
}

bool CudaLibrary::suits(const std::string& file, int cuda_major) const {
  const std::string own = soname(cuda_major);
  return !number.empty() || own.empty() || !soname_number(file) ||
         soname_number(own) == soname_number(file);
}

std::vector<int> CudaLibrary::majors_with(const std::string& file) const {
  const auto found = soname_number(file);
  std::vector<int> majors;
  if (found && has_major) majors.push_back(*found);
  for (const auto& [major, own] : numbers) {
    if (found == std::stoi(own)) append_new(majors, {major});
  }
  return majors;
}

bool CudaLibrary::is_false_soname(const std::string& file) const {
  const auto found = soname_number(file);
  if (!found) return true;
  // cuDNN and its like have several at once, and a later CUDA may raise a number.
  if (!number.empty()) return in_toolkit && *found != std::stoi(number);
  return *found < 10;
}

std::string CudaLibrary::wheel(int cuda_major) const {
  return in_toolkit && cuda_major >= 13 ? "nvidia-" + package
                                        : fmt::format("nvidia-{}-cu{}", package, cuda_major);
}

std::string CudaLibrary::requirement(int cuda_major) const {
  const auto own = soname_number(soname(cuda_major));
  return !in_toolkit || cuda_major < 13 || own.value_or(0) == 0
             ? wheel(cuda_major)
             : fmt::format("{}=={}.*", wheel(cuda_major), *own);
}

std::string CudaLibrary::folder(int cuda_major) const {
  if (of_driver()) return {};
  return in_toolkit && cuda_major >= 13 ? fmt::format("nvidia/cu{}/lib", cuda_major)
                                        : fmt::format("nvidia/{}/lib", part);
}

const std::vector<CudaLibrary>& cuda_libraries() {
  static const auto libraries = [] {
    const Value table = parse_toml(embedded("libraries.toml"), "libraries.toml");
    std::vector<CudaLibrary> all;
    for (const char* provider : {"driver", "cuda"}) {
      for (const Value& entry : table.find(provider).entries()) {
        if (entry.find("folder")) all.push_back(read_cuda_library(entry));
      }
    }
    return all;
  }();
  return libraries;
}

const CudaLibrary* cuda_library(std::string_view name) {
  if (name.starts_with("lib") && has(name, ".so")) name = name.substr(3, name.find(".so") - 3);
  const auto found = std::ranges::find(cuda_libraries(), name, &CudaLibrary::name);
  return found == cuda_libraries().end() ? nullptr : &*found;
}

const CudaLibrary* cuda_library_of_header(std::string_view header) {
  const CudaLibrary* best = nullptr;
  size_t longest = 0;
  for (const CudaLibrary& library : cuda_libraries()) {
    for (const std::string& prefix : library.headers) {
      if (prefix.size() <= longest || !header.starts_with(prefix)) continue;
      best = &library;
      longest = prefix.size();
    }
  }
  return best;
}

bool is_cuda_library(const std::string& name) { return cuda_library(name) != nullptr; }

bool comes_with_toolkit(const std::string& name) {
  const CudaLibrary* library = cuda_library(name);
  return library != nullptr && library->in_toolkit;
}

std::string cuda_library_folder(const std::string& name, int cuda_major) {
  const CudaLibrary* library = cuda_library(name);
  return library == nullptr ? "" : library->folder(cuda_major);
}

}  // namespace km
