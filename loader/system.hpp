// What a variant has to fit.
#pragma once

#include "compat/fit.hpp"
#include "loader/request.hpp"

namespace km::loader {

// A machine, and the backend that is wanted on it. Its `cuda` may also be one that was asked for;
// without any, the driver sets the limit.
struct System : Machine {
  FitPolicy policy;
  std::string wanted_backend;  // "cpu", "cuda", "rocm"
  std::string wanted_compute;  // "cpu", "cuda" or, with its version, "rocm71"
  bool backend_is_asked = false;
  // Torch is built for CUDA, but there is no GPU: CPU variants come after the others.
  bool or_cpu = false;

  // "x86_64, glibc 2.36, Torch 2.11, CUDA 13.0, a 9.0 GPU".
  std::string str() const;
};

// `found` has the frameworks of this process, or of a Python.
// Asks NVIDIA's driver, if there is one, unless the request makes that needless.
System describe_system(const Request& request, const Machine& found);

}  // namespace km::loader
