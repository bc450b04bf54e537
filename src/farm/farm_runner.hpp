// The way into this folder: a Farm that speaks Bazel's Remote Execution API.
#pragma once

#include "engine/farm.hpp"
#include "engine/step_cache.hpp"
#include "farm/settings.hpp"

namespace km::farm {

enum class Contact : uint8_t {
  // Throws an Error if the address or a credential is wrong.
  at_once,
  // For one command of another build, which the farm must never fail. It only warns.
  when_needed,
};

// From here on `cache` fetches from it. What must be done here first runs on `here`, `jobs` at
// once.
std::unique_ptr<Farm> open_farm(Settings settings, Contact contact, StepCache& cache, Runner& here,
                                unsigned jobs);

}  // namespace km::farm
