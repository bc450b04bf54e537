#pragma once

#include <kernmill/kernmill.h>

#include "base/error.hpp"
#include "base/text.hpp"

namespace km::loader {

struct Rejection {
  std::string variant;
  std::string reason;  // why it was passed over
};

// An error with one of the C API's codes.
class Failure : public Error {
 public:
  Failure(int code, const std::string& message, std::string hint = {},
          std::vector<Rejection> rejections = {})
      : Error(message, std::move(hint)), code_(code), rejections_(std::move(rejections)) {}
  int code() const { return code_; }
  const std::vector<Rejection>& rejections() const { return rejections_; }

 private:
  int code_;
  std::vector<Rejection> rejections_;
};

// Why one candidate cannot be used, after which the next is tried. It reads on from the name:
// "needs glibc 2.34".
class Misfit : public Error {
 public:
  using Error::Error;
};

}  // namespace km::loader
