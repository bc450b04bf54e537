// One run of a generator, as a step.
//
// It runs in a folder that holds only its inputs, so that an input which the manifest lacks is an
// error and never a stale result, and so that it may write wherever it likes. What it uses of the
// machine is in its key (the programs on PATH, Python's packages) or in its footprint (each path
// that it opens, starts or looks at). If it lists any other folder, it runs every time.
#pragma once

#include "engine/step.hpp"
#include "plan/cell.hpp"

namespace km {

// Texts by their path from the project's root.
using GeneratedFiles = std::map<std::string, std::string>;

// This machine, as generators see it.
class GeneratorHost {
 public:
  // Asks the active python3 about itself.
  GeneratorHost();

  // `inputs` are the generator's files, and `packages` is the folder of its `requires`, if they are
  // installed apart. `archs` fill its placeholder.
  Step step(const Generator& generator, const std::vector<Input>& inputs, const fs::path& packages,
            const Cell& cell, const Archs& archs) const;

 private:
  std::string python_;  // empty if there is none
  Strings folders_;     // of Python's modules, and of programs
  std::string digest_;
};

struct GeneratorResult {
  GeneratedFiles files;
  Strings missed;  // what it looked for in its copy and did not find, from the root
};

// From the step's only output.
GeneratorResult read_generated(const fs::path& output);

}  // namespace km
