// What a fatbin's payload says of itself.
#pragma once

#include "objects/fatbin.hpp"

namespace km {

struct DeviceCodeFacts {
  Strings kernels;  // mangled; the first few
  std::optional<Version> toolkit;
};

// Unpacks the entry. Throws an Error if it is damaged.
DeviceCodeFacts describe_device_code(const FatbinEntry& entry);

}  // namespace km
