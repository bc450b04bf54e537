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

std::string Variant::compute_name() const {
  return cuda ? "cu" + cuda->compact() : backend + (compute ? compute->compact() : "");
}

std::string Variant::name() const {
  // The loader knows CANN as "npu".
  if (framework == Framework::noarch) return "torch-" + (backend == "cann" ? "npu" : backend);
  const std::string head =
      framework == Framework::torch ? "torch" + version.compact() + (os == "linux" ? "-cxx11" : "")
      : framework == Framework::tvm_ffi ? "tvm-ffi" + version.compact()
                                        : "torch-stable-abi" + version.compact();
  return fmt::format("{}-{}-{}-{}", head, compute_name(), cpu, os);
}

std::optional<Variant> Variant::parse(std::string_view name) {
  const Strings parts = split(name, "-");
  const size_t digits = name.find_first_of("0123456789");
  if (parts.size() < 5 || digits == std::string_view::npos) return std::nullopt;
  const std::string_view number = name.substr(digits, name.find('-', digits) - digits);
  const auto minor = parse_number(number.substr(1));
  if (!minor) return std::nullopt;
  Variant variant;
  variant.framework = name.starts_with("tvm-ffi")        ? Framework::tvm_ffi
                      : name.starts_with("torch-stable") ? Framework::torch_stable
                                                         : Framework::torch;
  variant.version = Version(number[0] - '0', static_cast<int>(*minor));
  variant.cuda = parse_cuda_version(parts[parts.size() - 3]);
  variant.backend = variant.cuda ? "cuda" : "cpu";
  variant.cpu = parts[parts.size() - 2];
  if (variant.name() != name || !contains(known_cpus(), variant.cpu)) return std::nullopt;
  return variant;
}

}  // namespace km
