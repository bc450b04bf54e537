// Which waiting step may start. Pure, so that it is tested without processes.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

namespace km {

// For all running steps, if the user sets none.
uint64_t usual_memory_budget();

struct Demand {
  double priority = 0;  // seconds of the longest chain that it begins
  uint64_t memory = 0;
  bool alone = false;
};

// `waiting` is in falling priority. On an idle machine the first always starts, however large.
// A later step may pass one that does not fit, but only into memory which that one will not need,
// so a stream of small steps cannot starve a large one.
std::optional<size_t> admit(const std::vector<Demand>& waiting, const std::vector<Demand>& running,
                            unsigned jobs, uint64_t budget);

}  // namespace km
