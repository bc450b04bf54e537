#pragma once

#include "engine/fields.hpp"
#include "engine/step.hpp"

namespace km {

// All that decides a step's result, except what it reads through mounts.
struct StepKey {
  Fields fields;
  std::string digest;
};

// `inputs` holds the digest of each of the step's inputs.
StepKey make_key(const Step& step, const Strings& inputs);

// How two keys differ, in words.
std::string describe_change(const Fields& before, const Fields& now);

}  // namespace km
