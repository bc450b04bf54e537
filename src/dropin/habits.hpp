// What build scripts commonly expect, from data/dropin/habits.toml.
#pragma once

#include "base/process.hpp"
#include "dropin/survey.hpp"

namespace km {

// Those that it does not declare.
Strings habitual_requirements(const Survey& survey);

// The variables that make it compile from source, and for CUDA if there are `archs`. None replaces
// one of the user's, but for CMAKE_ARGS, which ends with the user's.
Environment habitual_switches(const Survey& survey, const Archs& archs, unsigned jobs);

}  // namespace km
