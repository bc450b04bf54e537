#pragma once

#include "formats/version.hpp"

namespace km {

enum class Framework { torch, torch_stable, tvm_ffi, noarch };

// As `init --framework` spells it.
std::string framework_name(Framework framework);
const Strings& known_backends();
const Strings& known_cpus();
// libstdc++'s two ABIs, as variants' names spell them.
inline const char* cxx_abi_name(bool cxx98) { return cxx98 ? "cxx98" : "cxx11"; }
const Strings& known_cxx_abis();

// What a folder of the Hub layout is built for.
struct Variant {
  Framework framework = Framework::torch;
  Version version;  // of Torch, the stable ABI or TVM-FFI
  std::string backend;
  std::optional<Version> cuda;
  std::string cpu;
  // These two differ only for what an export has built.
  std::string os = "linux";
  std::optional<Version> compute;  // of ROCm or DPC++
  bool cxx98 = false;              // for a Torch with the older C++ ABI

  // "cu130", "rocm71" or "cpu".
  std::string compute_name() const;
  // For example "torch213-cxx11-cu130-x86_64-linux".
  std::string name() const;
};

}  // namespace km
