// Whether two objects hold the same code: device code kernel by kernel, host code function by
// function. docs/commands.md lists what is set aside.
#pragma once

#include "formats/arch.hpp"

namespace km {

struct Difference {
  std::string where;  // "host", "sm_90a" or "compute_90"
  std::string what;   // "kernel `scale(float*)` differs"
};

struct Comparison {
  // How much was compared. A kernel counts once for each image that holds it.
  size_t images = 0;
  size_t kernels = 0;
  size_t functions = 0;
  std::vector<Difference> differences;
};

struct CompareOptions {
  // It is a CUDA unit, so having no image to compare is a difference.
  bool device_code = false;
  // If set, the images of other archs are passed over.
  std::optional<Arch> only;
};

// Throws an Error if an object is damaged.
Comparison compare_objects(std::string_view built, std::string_view reference,
                           const CompareOptions& options);

}  // namespace km
