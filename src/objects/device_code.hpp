// The fatbins of one file. The driver picks code from each fatbin on its own, so one that lacks a
// GPU's arch fails there whatever the others hold.
#pragma once

#include <map>

#include "objects/relinking.hpp"

namespace km {

// What a fatbin offers the driver.
struct FatbinShape {
  Archs machine_code;
  std::vector<PtxCode> ptx;
  bool zstd = false;

  bool has_machine_code(const Arch& gpu) const;
  // The oldest PTX that serves the GPU.
  std::optional<Version> ptx_for(const Arch& gpu) const;
  // Machine code and PTX as one list, in which PTX is `+PTX`.
  Archs archs() const;
  // "sm_80 sm_90a compute_90".
  std::string str() const;
  auto operator<=>(const FatbinShape&) const = default;
};

FatbinShape shape_of(const Fatbin& fatbin);

struct FatbinGroup {
  size_t count = 0;
  Strings kernels;     // a few of them, mangled
  size_t empties = 0;  // fatbins that were seen to hold no kernel

  // A source file with only host code has a fatbin too, which is never loaded.
  bool has_kernels() const { return empties < count; }
};

struct DeviceCode {
  std::map<FatbinShape, FatbinGroup> groups;
  std::map<std::string, uint64_t> bytes;  // as stored, by "sm_90a" or "compute_90"
  std::optional<Version> toolkit;         // that made the first fatbin
  Relinking relinking;

  // Relocatable code, which is not `loaded` as it is, must come first.
  void add(const Fatbin& fatbin, bool loaded);
  // Of all its fatbins.
  Archs archs() const;
};

}  // namespace km
