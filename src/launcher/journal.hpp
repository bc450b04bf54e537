// What became of each command that the launcher was given.
#pragma once

#include "base/files.hpp"

namespace km {

struct Launch {
  std::string command;  // its source; all of it if it ran unchanged
  std::string bypass;   // why it ran unchanged, if it did
  size_t ran = 0;       // steps
  size_t reused = 0;
  std::string uncut;  // why its device passes were compiled whole, if a cut was tried
  size_t remote = 0;  // of the steps that ran
  uint64_t uploaded = 0;
  uint64_t downloaded = 0;
  std::string came_back;  // why the farm gave no result, if a step then ran here
};

// Appends to the run's journal, or else to the cache's. A journal that cannot be written is left.
void record(const Launch& launch);
std::vector<Launch> read_journal(std::string_view text);

}  // namespace km
