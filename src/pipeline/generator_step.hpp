// One run of a generator, as a step.
//
// It runs in a folder that holds only its inputs, so that an input which the manifest lacks is an
// error and never a stale result, and so that it may write wherever it likes. What it uses of the
// machine is in its key (the programs on PATH, Python's packages) or in its footprint (each file
// that it opens or looks for). If it lists any other folder, it runs every time.
#pragma once

#include "engine/step.hpp"
#include "plan/cell.hpp"

namespace km {

// Texts by their path from the project's root.
using GeneratedFiles = std::map<std::string, std::string>;

// This machine, as generators see it.
class GeneratorHost {
 public:
  // Asks the active python3 about itself. With `provides_all`, no package is installed.
  GeneratorHost(bool provides_all, bool offline);

  // `inputs` are the generator's files. `archs` fill its placeholder.
  Step step(const Generator& generator, const std::vector<Input>& inputs, const Cell& cell,
            const Archs& archs) const;

 private:
  fs::path packages_for(const Generator& generator) const;

  bool provides_all_;
  bool offline_;
  std::string python_;  // empty if there is none
  std::string python_version_;
  Strings folders_;  // of Python's modules, and of programs
  std::string digest_;
};

struct GeneratorResult {
  GeneratedFiles files;
  Strings missed;  // what it looked for in its copy and did not find, from the root
};

// From the step's only output.
GeneratorResult read_generated(const fs::path& output);

}  // namespace km
