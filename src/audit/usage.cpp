#include "audit/usage.hpp"

#include "audit/known_libraries.hpp"

namespace km {
namespace {

bool is_torch_library(std::string_view name) {
  const KnownLibrary* known = known_library(name);
  return known != nullptr && known->provider == Provider::torch && !known->shareable;
}

}  // namespace

void InterfaceUse::merge(const InterfaceUse& other) {
  used = used || other.used;
  append(unstable, other.unstable);
  since = std::max(since, other.since);
}

InterfaceUse python_use(const Binary& binary) {
  InterfaceUse use{.used = !binary.modules.empty(), .since = {3, 2}};
  for (const Import& import : binary.imports) {
    // A weak import is how a module uses a newer function only where there is one.
    if (!is_python_symbol(import.name) || import.weak || import.name.starts_with("PyInit_") ||
        (binary.os == "windows" && !is_python_library(import.library))) {
      continue;
    }
    use.used = true;
    const auto since = python_abi_since(import.name);
    if (!since) use.unstable.push_back(import.name);
    use.since = std::max(use.since, since.value_or(use.since));
  }
  return use;
}

InterfaceUse torch_use(const Binary& binary) {
  InterfaceUse use{.since = oldest_stable_torch()};
  for (const Import& import : binary.imports) {
    const std::string& name = import.name;
    const bool from_torch = binary.os == "windows" && is_torch_library(import.library);
    if (binary.os == "windows" && !from_torch) continue;
    if (is_torch_shim(name)) {
      use.used = true;
      if (!import.weak) use.since = std::max(use.since, torch_shim_since(name).value_or(use.since));
    } else if (from_torch || name.starts_with("THP") ||
               (is_torch_cxx(name) && !import.weak && !has(name, "N5torch6stable"))) {
      use.used = true;
      use.unstable.push_back(name);
    }
  }
  return use;
}

bool uses_torch(const Binary& binary) {
  return std::ranges::any_of(binary.elf.needed, is_torch_library) || torch_use(binary).used;
}

bool uses_tvm_ffi(const Binary& binary) {
  return std::ranges::any_of(binary.imports,
                             [](auto& import) { return import.name.starts_with("TVMFFI"); });
}

std::vector<CudaUse> cuda_uses(const Binary& binary) {
  std::vector<CudaUse> uses;
  for (const std::string& name : binary.elf.needed) {
    if (const auto major = cuda_major_of(name)) uses.push_back({*major, "needs " + name});
  }
  if (const auto& toolkit = binary.device.toolkit; toolkit && uses.empty())
    uses.push_back({toolkit->major(), "its device code is from CUDA " + toolkit->str()});
  return uses;
}

}  // namespace km
