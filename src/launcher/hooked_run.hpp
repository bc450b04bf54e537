// `kernmill run`: runs a command so that each compiler which it starts becomes a launcher.
#pragma once

#include <array>

#include "base/process.hpp"
#include "formats/document.hpp"
#include "launcher/journal.hpp"

namespace km {

// What the programs of one run share. Its launchers end when this does.
class Hooks {
 public:
  Hooks();
  Environment added_to(Environment env) const;
  // So far.
  std::vector<Launch> launches() const;

 private:
  Fd journal_;
  std::array<Fd, 2> lifeline_;
};

struct HookedRun {
  int status = 0;  // as `waitpid` gives it
  std::vector<Launch> launches;
};

// The command keeps our terminal and files, and gets the signals that are sent to us alone.
HookedRun run_hooked(Strings argv);

// Interrupts this process if the run that it is part of ends.
void end_with_hooked_run();
// Has the kernel then kill this process group, whatever program this process has become.
void end_group_with_hooked_run();

// Like "reused 3 of 4 objects, and 20 of 28 steps; 2 other commands ran unchanged", and more lines
// if a farm was used.
std::string reuse_summary(const std::vector<Launch>& launches);
// With the keys `compiles` and `unchanged`.
Value launches_json(const std::vector<Launch>& launches);

}  // namespace km
