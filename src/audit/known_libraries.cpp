#include "audit/known_libraries.hpp"

#include <cctype>

#include "base/embedded.hpp"
#include "formats/cuda_libraries.hpp"
#include "formats/document.hpp"

namespace km {
namespace {

const Value& table() {
  static const Value document = parse_toml(embedded("libraries.toml"), "libraries.toml");
  return document;
}

const std::vector<KnownLibrary>& all_known() {
  static const auto libraries = [] {
    std::vector<KnownLibrary> all;
    for (const auto& [key, provider] : {std::pair{"driver", Provider::driver},
                                        {"torch", Provider::torch},
                                        {"tvm-ffi", Provider::tvm_ffi},
                                        {"cuda", Provider::cuda}}) {
      for (const Value& entry : table().find(key).entries()) {
        all.push_back(
            {.name = entry.key(),
             .stem = lower(entry.key()),
             .provider = provider,
             .prefixes = entry.find("symbols").strings(),
             .package = entry.find("package").string_or(""),
             .for_cuda = entry.find("cuda").boolean_or(provider == Provider::driver ||
                                                       provider == Provider::cuda),
             .has_major = entry.find("major").boolean_or(false),
             .with_torch = entry.find("torch").boolean_or(false),
             .shareable = entry.find("shareable").boolean_or(provider == Provider::cuda)});
      }
    }
    return all;
  }();
  return libraries;
}

}  // namespace

std::string library_stem(std::string_view file_name) {
  const std::string name = lower(file_name);
  std::string stem = name.substr(0, name.find('.'));
  if (stem.starts_with("lib")) stem.erase(0, 3);
  if (name.ends_with(".dll")) stem = stem.substr(0, stem.find("64_"));
  // auditwheel and delvewheel add a hash to what they bundle.
  const size_t dash = stem.rfind('-');
  if (dash != std::string::npos && stem.size() - dash > 8 && is_hex(stem.substr(dash + 1)))
    stem.resize(dash);
  return stem;
}

const KnownLibrary* known_library(std::string_view file_name) {
  const auto found = std::ranges::find(all_known(), library_stem(file_name), &KnownLibrary::stem);
  return found == all_known().end() ? nullptr : &*found;
}

const KnownLibrary* library_of_symbol(std::string_view symbol) {
  const KnownLibrary* best = nullptr;
  size_t longest = 0;
  for (const KnownLibrary& library : all_known()) {
    for (const std::string& prefix : library.prefixes) {
      if (prefix.size() <= longest || symbol.size() <= prefix.size() || !symbol.starts_with(prefix))
        continue;
      // `cuInit` and `cudaMalloc`, but neither `cuserid` nor a project's `cuda_add`.
      const bool camel = std::isupper(static_cast<unsigned char>(symbol[prefix.size()])) != 0;
      if (!camel && is_one_of(prefix, {"cu", "cuda", "__cuda"})) continue;
      best = &library;
      longest = prefix.size();
    }
  }
  return best;
}

std::optional<int> cuda_major_of(std::string_view file_name) {
  const KnownLibrary* library = known_library(file_name);
  if (library == nullptr) return std::nullopt;
  if (!library->has_major) {
    const CudaLibrary* own = cuda_library(file_name);
    const auto majors =
        own == nullptr ? std::vector<int>{} : own->majors_with(std::string(file_name));
    return majors.size() == 1 ? std::optional(majors[0]) : std::nullopt;
  }
  // "libcudart.so.11.0", "cudart64_110.dll", "nvrtc64_120_0.dll".
  const size_t at = file_name.ends_with(".dll") ? file_name.find('_') : file_name.find(".so.");
  if (at == std::string_view::npos) return std::nullopt;
  const auto major = parse_number(file_name.substr(at + (file_name[at] == '_' ? 1 : 4), 2));
  return major ? std::optional(static_cast<int>(*major)) : std::nullopt;
}

bool suits_cuda(const std::string& file_name, int major) {
  if (const CudaLibrary* library = cuda_library(file_name)) return library->suits(file_name, major);
  return cuda_major_of(file_name).value_or(major) == major;
}

bool is_python_library(std::string_view file_name) {
  return starts_with_any(library_stem(file_name), {"python2", "python3"});
}

bool is_windows_library(std::string_view file_name) {
  static const Strings prefixes = table().find("windows").strings();
  return std::ranges::any_of(prefixes, [&](auto& prefix) { return file_name.starts_with(prefix); });
}

}  // namespace km
