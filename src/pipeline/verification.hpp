// `--verify`: a check for every unit of every goal, and what they found.
#pragma once

#include "pipeline/build_graph.hpp"
#include "pipeline/verify_steps.hpp"

namespace km {

class Verification {
 public:
  // Adds the checks to `build`. `mode` is "all" or "lead".
  Verification(std::string mode, const std::vector<Goal>& goals, BuildGraph& build,
               StepCache& cache);

  // Whether each unit of that binary was compared, and is equal.
  bool passed(const Linked& binary, const Scheduler& scheduler) const;
  // Throws an Error if no code at all was compared, which proves nothing.
  void require_code() const;
  static void require_code(size_t compared);

  Value report() const;
  // The closing line.
  std::string summary() const;

 private:
  struct Check {
    StepId link = 0;
    std::string variant;
    std::string source;
    UnitCheck unit;
  };

  size_t units() const;
  Comparison total() const;

  std::string mode_;
  std::vector<Check> checks_;
};

}  // namespace km
