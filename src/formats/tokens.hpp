#pragma once

#include "base/process.hpp"

namespace km {

// Without the variables that let their holder publish or write to a shared cache, for a program
// that runs other people's code. The `project` may name more of them, with `token-env`.
Environment without_tokens(Environment env, const fs::path& project = {});

}  // namespace km
