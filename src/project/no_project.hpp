#pragma once

#include "base/error.hpp"

namespace km {

// A folder holds a Python project, but not one that kernmill can build in the way asked for.
class NoProject : public InputError {
 public:
  using InputError::InputError;
};

}  // namespace km
