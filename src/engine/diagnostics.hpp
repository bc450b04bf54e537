#pragma once

#include <set>

#include "engine/step.hpp"

namespace km {

// Replaces the names of a step's mounts by paths that the user can open.
std::string with_real_paths(const Step& step, std::string_view text);

// Compilers separate their messages by empty lines.
std::vector<std::string_view> log_messages(std::string_view log);

// Lets each compiler message through once, however many cells and archs repeat it.
class DiagnosticFilter {
 public:
  // The paragraphs of `log` that say something new; empty if none does.
  std::string fresh(std::string_view log);

 private:
  std::set<std::string> seen_;
};

}  // namespace km
