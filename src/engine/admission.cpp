#include "engine/admission.hpp"

#include "base/machine.hpp"

namespace km {

// The reserve is for us, for the page cache, and for growth between two samples.
uint64_t usual_memory_budget() { return available_memory() / 100 * 85; }

std::optional<size_t> admit(const std::vector<Demand>& waiting, const std::vector<Demand>& running,
                            unsigned jobs, uint64_t budget) {
  if (waiting.empty() || running.size() >= jobs) return std::nullopt;
  if (running.empty()) return 0;
  const Demand& first = waiting.front();
  if (first.alone) return std::nullopt;
  uint64_t used = 0;
  uint64_t used_by_passers = 0;
  for (const Demand& step : running) {
    if (step.alone) return std::nullopt;
    used += step.memory;
    if (step.priority < first.priority) used_by_passers += step.memory;
  }
  for (size_t i = 0; i < waiting.size(); ++i) {
    const Demand& step = waiting[i];
    if (step.alone || used + step.memory > budget) continue;
    if (i == 0 || used_by_passers + step.memory + first.memory <= budget) return i;
  }
  return std::nullopt;
}

}  // namespace km
