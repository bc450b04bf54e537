// Entries for a Torch or CUDA that came out after the version table, from its own package.
#pragma once

#include "toolchain/host.hpp"
#include "toolchain/table.hpp"

namespace km {

struct FetchRules {
  fs::path project;  // whose kernmill.lock holds
  bool locked = false;
  bool offline = false;
};

// Fetches that version, and adds it to the table. Throws InputError if it cannot be had.
void learn_version(Table& table, const NewerVersion& missing, const FetchRules& rules);

// Adds the active Torch if it is past the table's end, with no download.
void learn_active_torch(Table& table, const HostFacts& active);

}  // namespace km
