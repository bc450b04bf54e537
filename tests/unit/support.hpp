#pragma once

#include <gmock/gmock.h>

#include "base/error.hpp"
#include "base/locks.hpp"

namespace km {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

// "message | hint" of the Error that `action` throws, or "no error".
template <class Action>
std::string error_of(const Action& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what() + (" | " + error.hint());
  }
  return "no error";
}

class WithFolder : public testing::Test {
 protected:
  ScratchDir scratch{fs::temp_directory_path() / "kernmill-tests"};
  fs::path dir = scratch.path();
};

}  // namespace km
