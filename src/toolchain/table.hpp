// The version table: data/toolchains.toml with users' additions.
#pragma once

#include <map>

#include "formats/document.hpp"

namespace km {

struct TorchSeries {
  Version release;  // the one that is built against
  int standard = 20;
  std::vector<Version> cuda;
  Strings cuda_cpus;  // for which its wheel has CUDA
};

struct CudaSeries {
  int max_gcc = 0;
  Archs archs;
  Archs other_archs;
  Strings packages;  // empty for the default ones

  bool supports(const Arch& arch) const;
};

struct CutlassRelease {
  Version version;
  std::string wheel;
  std::string archive;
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
  std::map<Version, TorchSeries> torch;
  std::map<Version, CudaSeries> cuda;
  std::map<std::string, CutlassRelease> cutlass;

  // Entries replace those of the same name.
  void merge(const Value& document);
  // These throw InputError for a version that the table lacks.
  const TorchSeries& torch_series(const Version& version) const;
  const CudaSeries& cuda_series(const Version& version) const;
  // "2.9" gives "2.9.0"; "2.9.1" stays.
  Version torch_release(const Version& version) const;
  const Version& gcc_for(const std::string& cpu) const;
};

Table builtin_table();
// The built-in table, then the user's file, then the project's if given.
Table load_table(const fs::path& project_file = {});

}  // namespace km
