#pragma once

#include <set>

#include "base/text.hpp"

namespace km {

// Compilers separate their messages by empty lines.
std::vector<std::string_view> log_messages(std::string_view log);
// The line of a log that best says what went wrong.
std::string first_error(std::string_view log);

// Lets each compiler message through once, however many cells and archs repeat it.
class DiagnosticFilter {
 public:
  // The paragraphs of `log` that say something new; empty if none does.
  std::string fresh(std::string_view log);

 private:
  std::set<std::string> seen_;
};

}  // namespace km
