#pragma once

#include "engine/progress.hpp"
#include "pipeline/build_graph.hpp"

namespace km {

struct BuiltVariant {
  const Goal* goal = nullptr;
  fs::path path;
  bool written = false;
};

// nvcc's warnings about its options, and the units that are not cached.
void print_graph_warnings(const BuildGraph& build);
// Tells which units were not narrowed or not sliced, and with `explain` why.
void print_fallbacks(const std::vector<Fallback>& fallbacks, bool explain);

Value fallbacks_json(const std::vector<Fallback>& fallbacks);

// The document of `--report` and `--json`.
Value build_report(const std::vector<BuiltVariant>& variants, const BuildGraph& build,
                   const Progress& progress);

}  // namespace km
