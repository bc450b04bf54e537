// The version table: data/toolchains.toml with users' additions.
#pragma once

#include <map>

#include "base/error.hpp"
#include "formats/document.hpp"

namespace km {

struct TorchSeries {
  Version release;  // the one that is built against
  int standard = 20;
  std::vector<Version> cuda;
  Strings cuda_cpus;                  // for which its wheel on PyPI has CUDA
  std::vector<PythonVersion> python;  // that it is published for; empty if that is not known
  Strings cxx98_cpus;                 // for which it is published with the older C++ ABI,
  std::optional<Version> cxx11_cuda;  // but not from this toolkit on

  // Whether that is the ABI of PyTorch's own wheel.
  bool has_cxx98(const std::string& cpu, const std::optional<Version>& toolkit) const;
};

struct CudaSeries {
  int max_gcc = 0;
  Archs archs;
  Archs other_archs;
  Strings packages;            // empty for the default ones
  bool families = true;        // it knows archs like 10.0f
  std::optional<Version> gcc;  // in place of the default one
  Strings archives;            // NVIDIA's, as "name=version", in place of packages

  // All that it compiles for, with no suffix or PTX.
  Archs gpus() const;
  bool supports(const Arch& arch) const;
  // For another toolkit, which compiles for `gpus`. Those that are new join the default list.
  CudaSeries adapted_to(const Archs& gpus) const;
};

struct CutlassRelease {
  std::string revision;  // a version or a commit
  std::string wheel;
  std::string archive;

  // In kernmill.lock.
  std::string name() const { return "cutlass-" + revision; }
  // Nothing for a commit.
  std::optional<Version> series() const;
};

// A version past the end of the table, whose own package can say what the table would.
class NewerVersion : public InputError {
 public:
  NewerVersion(const InputError& error, bool torch, const Version& wanted)
      : InputError(error), is_torch(torch), version(wanted) {}
  bool is_torch;  // else CUDA
  Version version;
};

struct Table {
  std::vector<Version> default_torch;
  Version gcc;
  Version cross_gcc;
  Version tvm_ffi;
  std::vector<Version> tvm_ffi_cuda;
  Version python;
  Strings cuda_packages;
  Strings unused_packages;
  std::string cuda_archives;  // the addresses of two folders
  std::string cutlass_archives;
  std::map<Version, TorchSeries> torch;
  std::map<Version, CudaSeries> cuda;
  std::map<std::string, CutlassRelease> cutlass;
  // The newest that are built in.
  Version last_torch;
  Version last_cuda;

  // Entries replace those of the same name.
  void merge(const Value& document);
  // These throw InputError, or NewerVersion, for a version that the table lacks.
  const TorchSeries& torch_series(const Version& version) const;
  const CudaSeries& cuda_series(const Version& version) const;
  // "2.9" gives "2.9.0"; "2.9.1" stays.
  Version torch_release(const Version& version) const;
  const Version& gcc_for(const std::string& cpu, const std::optional<Version>& toolkit) const;
  // By its name in a build.toml, or as `cutlass_dependency` gives it.
  CutlassRelease cutlass_release(const std::string& name) const;
};

Table builtin_table();
// The built-in table, then the user's file, then the project's if given.
Table load_table(const fs::path& project_file = {});

}  // namespace km
