#include "formats/variant.hpp"

namespace km {

std::string framework_name(Framework framework) {
  constexpr std::array names{"torch", "torch-stable", "tvm-ffi", "noarch"};
  return names.at(static_cast<size_t>(framework));
}

const Strings& known_backends() {
  static const Strings names{"cann", "cpu", "cuda", "metal", "neuron", "rocm", "tpu", "xpu"};
  return names;
}

const Strings& known_cpus() {
  static const Strings names{"x86_64", "aarch64"};
  return names;
}

const Strings& known_cxx_abis() {
  static const Strings names{cxx_abi_name(false), cxx_abi_name(true)};
  return names;
}

std::string Variant::compute_name() const {
  return cuda ? "cu" + cuda->compact() : backend + (compute ? compute->compact() : "");
}

std::string Variant::name() const {
  if (framework == Framework::noarch) return "torch-" + backend;
  const std::string abi = os == "linux" ? fmt::format("-{}", cxx_abi_name(cxx98)) : "";
  const std::string head = framework == Framework::torch ? "torch" + version.compact() + abi
                           : framework == Framework::tvm_ffi
                               ? "tvm-ffi" + version.compact()
                               : "torch-stable-abi" + version.compact();
  return fmt::format("{}-{}-{}-{}", head, compute_name(), cpu, os);
}

}  // namespace km
