// The machine that a build has to fit: this one, a Python environment on it, or one that a user
// describes with flags.
#pragma once

#include "compat/claims.hpp"

namespace km {

// Of Python and of the GPU, what is absent is not known, and so not checked.
struct Machine {
  std::string cpu;
  Version glibc;
  std::optional<PythonVersion> python;

  std::optional<Version> torch;
  StringAbi torch_abi = StringAbi::cxx11;
  // What that Torch is built for, if known. `compute` is spelt as in a variant's name.
  std::string backend;
  std::string compute;
  std::optional<Version> cuda;

  std::optional<Version> tvm_ffi;
  std::string why_no_tvm_ffi = "there is none";

  Archs gpus;
  std::optional<int> driver;           // like 580
  std::optional<Version> driver_cuda;  // the newest that the driver says it serves
};

// With only its CPU and glibc.
Machine this_machine();

}  // namespace km
