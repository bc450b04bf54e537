// Why an artifact will or will not load on this machine. An audit asks about every machine that a
// label promises; this asks about one, with the libraries that are really here.
#pragma once

#include "audit/audit.hpp"
#include "testing/installation.hpp"

namespace km {

struct Diagnosis {
  Artifact artifact;
  Findings obstacles;      // to loading it
  Findings gpu_obstacles;  // to running its kernels
  Strings reasons;         // what was found to be in order
  Preference rank{};       // among variants that fit, the loader takes the highest
  bool fits_label = true;

  bool works() const { return obstacles.empty() && gpu_obstacles.empty(); }
};

Diagnosis diagnose(Artifact artifact, const Installation& here);

// What stops any kernel here, such as a driver that is too old for Torch.
Strings installation_faults(const Installation& here);

}  // namespace km
