// Divides work among machines that do not talk to each other. Pure, and in whole numbers, so that
// each of them finds the same answer.
#pragma once

#include "base/text.hpp"

namespace km {

struct Chore {
  // Groups that it lies in, from the widest. A group is divided only if the balance needs that.
  // All chores have as many.
  Strings groups;
  // Chores of one group that have the same `work` are done once.
  std::string work;
  uint64_t weight = 0;
};

struct Partition {
  std::vector<unsigned> owners;  // for each chore
  std::vector<uint64_t> loads;   // for each machine
};

// The order of `chores` does not matter.
Partition partition(const std::vector<Chore>& chores, unsigned machines);

}  // namespace km
