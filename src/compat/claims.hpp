// What an artifact's name and metadata promise. Whatever is empty is not claimed.
#pragma once

#include "formats/arch.hpp"
#include "formats/variant.hpp"
#include "pypack/core_metadata.hpp"
#include "pypack/wheel_name.hpp"

namespace km {

// libstdc++'s two kinds of std::string.
enum class StringAbi { unknown, cxx98, cxx11 };

struct PythonClaim {
  enum class Abi { none, stable, exact };  // py3-none, cp39-abi3, cp312-cp312
  Abi abi = Abi::none;
  std::optional<Version> version;  // the oldest
  std::string tag;                 // for messages; of `exact`, the ABI tag

  // Whether it is for a free-threaded Python: cp314t, or abi3t, which serves the others too.
  bool free_threaded() const { return tag.ends_with('t'); }
};

struct Claims {
  std::string os;  // "linux", "windows", "darwin", "musl" or "any"
  std::string cpu;
  std::optional<Version> glibc;
  std::optional<Version> macos;
  std::optional<PythonClaim> python;

  std::string backend;
  std::string compute;  // of a compiled variant, as older names spell it: "cu130", "rocm71", "cpu"
  std::optional<Version> cuda;
  std::optional<Archs> archs;

  std::vector<Version> torch;
  std::optional<SpecifierSet> torch_range;  // that a wheel requires
  std::optional<Version> stable_abi;
  StringAbi string_abi = StringAbi::unknown;
  std::optional<Version> tvm_ffi;
  bool sdk = false;  // a variant with no framework

  // Of a wheel, as canonical names; the requirements of extras too.
  std::string distribution;
  Strings requirements;
  Strings tags;
  SpecifierSet python_range;  // Requires-Python

  bool is_wheel() const { return !distribution.empty(); }
  bool has_torch() const { return !torch.empty() || torch_range || stable_abi; }
  // Takes what `given` claims in place of its own.
  void override_with(const Claims& given);
};

// Any name that the `kernels` loader parses; nothing for another.
std::optional<Claims> variant_claims(std::string_view name);
// Reads the names that kernmill gives compiled variants for Linux, on the CPU or CUDA, and their
// dotted twins, like "torch-2.13-cuda-13.0-cpython-3.9-abi3-x86_64-linux".
std::optional<Variant> parse_variant(std::string_view name);
Claims wheel_claims(const WheelName& name, const CoreMetadata& metadata);
// Of a name like "torch26-cxx98-cu124".
void read_flavor_abi(const std::string& flavor, Claims& claims);
// Wheels of equal name lie in folders like "torch211-cu130" or "cpu", which name the backend.
void read_wheel_folder(const std::string& name, Claims& claims);

// As the stock client ranks those that fit: higher is better.
using Preference = std::array<int, 4>;  // by framework, its ABI, the backend, and Python
Preference preference(const Claims& claims);

// One release of each Torch series that is claimed, oldest first. An open range stands for those
// of `releases` that it admits; one without a lower bound claims none in particular.
std::vector<Version> claimed_torch(const Claims& claims, const std::vector<Version>& releases);

}  // namespace km
