// Spares a step its costly part, where the tool itself shows that an earlier run did the same.
//
// Steps with the same command and `Probe::subject` are kin: mostly one source, before and after an
// edit or with other headers. The first of them runs whole and is not probed, so a cold build pays
// nothing. If a probe would have been much quicker, the cache keeps a note of that run. Each later
// one is then probed, and so is the noted run, once. Equal witnesses share the first output.
//
// The notes only decide what is worth a try. What is reused rests on the witnesses alone.
#pragma once

#include "engine/executor.hpp"

namespace km {

// Equal for kin. `inputs` holds the digest of each of the step's inputs.
StepKey kin_key(const Step& step, const Strings& inputs);

class Prober {
 public:
  Prober(const Job& job, StepCache& cache, Control& control);

  // The step's result, if an earlier run's first output serves.
  std::optional<StepResult> reuse();
  // To be called after the step has run whole, for `seconds`, while its folder
  // still stands. Returns whether its kin will be probed.
  bool note(const StepResult& result, double seconds);

 private:
  // A result whose first output is the witness. Nothing if the probe fails.
  std::optional<StepResult> probe(const Strings& inputs);
  StepKey key_of(const StepResult& probed) const;
  std::optional<StepResult> completed(StepResult probed) const;
  void pair(const StepResult& probed, const StepResult& whole) const;

  const Job& job_;
  StepCache& cache_;
  Control& control_;
  StepKey kin_;
  std::optional<StepResult> own_;
};

}  // namespace km
