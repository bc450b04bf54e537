#include "formats/variant.hpp"

#include "formats/claims.hpp"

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

std::string Variant::compute_name() const {
  return cuda ? "cu" + cuda->compact() : backend + (compute ? compute->compact() : "");
}

std::string Variant::name() const {
  if (framework == Framework::noarch) return "torch-" + backend;
  const std::string head =
      framework == Framework::torch ? "torch" + version.compact() + (os == "linux" ? "-cxx11" : "")
      : framework == Framework::tvm_ffi ? "tvm-ffi" + version.compact()
                                        : "torch-stable-abi" + version.compact();
  return fmt::format("{}-{}-{}-{}", head, compute_name(), cpu, os);
}

std::optional<Variant> Variant::parse(std::string_view name) {
  const auto claims = variant_claims(name);
  if (!claims || claims->os != "linux" || claims->sdk || claims->python->free_threaded() ||
      claims->string_abi == StringAbi::cxx98 || !is_one_of(claims->backend, {"cpu", "cuda"})) {
    return std::nullopt;
  }
  Variant variant{.framework = claims->tvm_ffi      ? Framework::tvm_ffi
                               : claims->stable_abi ? Framework::torch_stable
                                                    : Framework::torch,
                  .version = claims->torch.empty()
                                 ? claims->tvm_ffi.value_or(claims->stable_abi.value_or(Version()))
                                 : claims->torch[0],
                  .backend = claims->backend,
                  .cuda = claims->cuda,
                  .cpu = claims->cpu};
  if (!has(name, "-cpython-") && variant.name() != name) return std::nullopt;
  return variant;
}

}  // namespace km
