// The fatbins of one file. The driver picks code from each fatbin on its own, so one that lacks a
// GPU's arch fails there whatever the others hold.
#pragma once

#include <map>

#include "objects/fatbin.hpp"

namespace km {

// What a fatbin's payload says of itself.
struct DeviceCodeFacts {
  Strings kernels;  // mangled; the first few
  std::optional<Version> toolkit;
};

// Unpacks the entry. Throws an Error if it is damaged.
DeviceCodeFacts describe_device_code(const FatbinEntry& entry);

struct PtxCode {
  Arch arch;
  Version version;
  auto operator<=>(const PtxCode&) const = default;
};

// A device link (`-rdc`) leaves only machine code in the fatbin that is loaded. For another GPU the
// driver links anew, if every relocatable fatbin has PTX that runs there.
class Relinking {
 public:
  void add(const Fatbin& relocatable);
  // As good as PTX of the whole link. Empty before the first fatbin.
  const std::vector<PtxCode>& ptx() const { return ptx_; }

 private:
  std::vector<PtxCode> ptx_;
  bool started_ = false;
};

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
