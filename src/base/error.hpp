#pragma once

#include <stdexcept>
#include <string>
#include <utility>

namespace km {

// A failure to show to the user: what went wrong and, in the hint, the way out.
class Error : public std::runtime_error {
 public:
  explicit Error(const std::string& message, std::string hint = {})
      : std::runtime_error(message), hint_(std::move(hint)) {}
  const std::string& hint() const { return hint_; }

 private:
  std::string hint_;
};

// Bad usage or unreadable input, which has its own exit status.
class InputError : public Error {
 public:
  using Error::Error;
};

// Thrown once the work in progress has stopped after SIGINT, SIGTERM or SIGHUP.
class Interrupted : public std::exception {};

}  // namespace km
