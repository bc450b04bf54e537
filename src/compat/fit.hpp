// Whether a build fits a machine.
//
// `doctor`, `test` and the loader all judge a build's name and metadata with `fit`. They do not
// always want the same answer: the loader must choose as the `kernels` client does, while a wheel
// under test was installed by pip, which knows less. Each such difference is a field of FitPolicy,
// and tests/integration/test_fit.py shows a build for it.
//
// Device code is judged a fatbin at a time, with `cuda_to_run`. The audit and `doctor` want every
// fatbin that has kernels to run, since any may be launched. The loader is content with one, since
// libraries keep kernels for other GPUs, and choose among them when called.
#pragma once

#include "compat/machine.hpp"
#include "objects/device_code.hpp"

namespace km {

struct FitPolicy {
  // Python will import it. A program that only loads its library needs one, and nothing that its
  // Python code does.
  bool in_python = true;
  // A wheel's CUDA matters only if it uses Torch, and then only the major version does.
  bool wheels_as_pip = false;
  // Any GPU variant must be for the backend of Torch, and one of Python alone needs a Torch.
  // Otherwise the caller has chosen the backend.
  bool torch_sets_backend = false;
  // TVM-FFI is a requirement like any other, which the caller checks or installs.
  bool installs_tvm_ffi = false;
};

// Of `doctor` and `test`.
constexpr FitPolicy kInstalled{true, true, true, true};

struct Mismatch {
  enum class Part { platform, python, framework, driver, gpu };
  Part part;
  std::string reason;  // reads on from the build's name: "is for aarch64, not x86_64"
};

// All of them, in the order of their parts.
std::vector<Mismatch> fit(const Claims& claims, const Machine& machine, const FitPolicy& policy);
// That of the first mismatch in one of `parts`, or empty.
std::string first_reason(const std::vector<Mismatch>& all,
                         const std::vector<Mismatch::Part>& parts);

// Whether it runs beside the CUDA runtime of a Torch.
bool cuda_fits(const Claims& claims, const Version& runtime, const FitPolicy& policy);
// Whether a variant for `built`, like "rocm71", serves a Torch for `active`. Not for CUDA.
bool compute_fits(std::string_view built, std::string_view active);

// True if no driver is known. Nothing if both it and the CUDA are newer than our table.
std::optional<bool> driver_serves(const Machine& machine, const Version& cuda);
// The CUDA that a driver must serve to run the fatbin on the GPU; nothing if no driver could.
std::optional<Version> cuda_to_run(const FatbinShape& shape, const Arch& gpu);

}  // namespace km
