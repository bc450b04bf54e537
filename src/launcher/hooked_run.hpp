// `kernmill run`: runs a command so that each compiler which it starts becomes a launcher.
#pragma once

#include "launcher/journal.hpp"

namespace km {

struct HookedRun {
  int status = 0;  // as `waitpid` gives it
  std::vector<Launch> launches;
};

// The command keeps our terminal and files, and gets the signals that are sent to us alone.
HookedRun run_hooked(Strings argv);

// Interrupts this process if the run that it is part of ends.
void end_with_hooked_run();

}  // namespace km
