// What is installed on this machine: the compilers on PATH, and the active python3's framework.
#pragma once

#include "base/hash.hpp"
#include "compat/machine.hpp"
#include "toolchain/toolchain.hpp"

namespace km {

// With where its parts are. Neither a GPU nor the driver is asked.
struct HostFacts : Machine {
  std::optional<Version> nvcc;
  fs::path torch_dir;
  fs::path tvm_ffi_dir;
  fs::path python_include;
  fs::path site_packages;
  Strings python_path;
  std::string torch_snapshot;  // its whole version, if it is no release: "2.11.0a0+abcdef0.nv26.1"
  Archs nvcc_gpus;
};

// `nvcc` is only looked for if asked, and is absent if it does not run.
HostFacts probe_host(bool with_nvcc);
// What it compiles for; empty if it does not say.
Archs nvcc_gpus(const std::string& nvcc);
// Of the GPUs in this machine; empty if there is none.
Archs local_gpu_archs();

// Include folders of a package that the active python3 has in exactly that version, if it does.
std::optional<Sdk> installed_headers(const HostFacts& host, const std::string& requirement,
                                     const Strings& folders);

// Only the compilers, which a command names. There is a toolkit unless `nvcc` is empty. Throws if
// `gcc` is not GCC, or if either is a wrapper, which may do anything.
Toolchain given_toolchain(const std::string& gcc, const std::string& nvcc, FileDigests& digests);

// Without CUTLASS and other packages' headers. Throws if something that `needs` asks for is
// missing.
Toolchain host_toolchain(const HostFacts& host, const Needs& needs, FileDigests& digests);

}  // namespace km
