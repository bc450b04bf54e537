// What a variant has to fit.
#pragma once

#include "loader/request.hpp"

namespace km::loader {

// Those of this process, or of a Python.
struct Frameworks {
  std::optional<Version> torch;
  std::optional<Version> torch_cuda;
  StringAbi torch_abi = StringAbi::cxx11;
  std::optional<Version> tvm_ffi;
  std::string why_no_tvm_ffi = "there is none";
  std::optional<PythonVersion> python;
};

// What is unknown is not checked.
struct System {
  std::string cpu;
  Version glibc;
  Frameworks frameworks;
  bool torch_is_cpu_only = false;
  bool python = false;

  std::string backend;  // "cpu", "cuda", "rocm"
  std::string compute;  // "cpu", "cuda" or, with its version, "rocm71"
  bool backend_is_asked = false;
  // Torch is built for CUDA, but there is no GPU: CPU variants come after the others.
  bool or_cpu = false;
  std::optional<Version> cuda;  // of Torch, or as asked; without it, the driver sets the limit
  std::optional<Version> driver;
  std::optional<Arch> gpu;

  // "x86_64, glibc 2.36, Torch 2.11, CUDA 13.0, a 9.0 GPU".
  std::string str() const;
};

// Asks NVIDIA's driver, if there is one, unless the request makes that needless.
System describe_system(const Request& request, const Frameworks& found);

}  // namespace km::loader
