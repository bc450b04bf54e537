#pragma once

#include "engine/timeline.hpp"
#include "pipeline/build_graph.hpp"

namespace km {

// What the page says besides the timeline.
struct BuildFacts {
  Strings projects;
  std::string result;  // "built", "failed" or "interrupted"
  int64_t ended = 0;   // Unix time
  double seconds = 0;
  double cpu_seconds = 0;
  RunOptions limits;
  std::vector<Fallback> fallbacks;
  std::string trace_name;
};

// One HTML file that needs no other: data/templates/timings, with the build as JSON inside.
std::string timings_page(const Timeline& timeline, const BuildFacts& facts);

}  // namespace km
