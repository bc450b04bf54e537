#pragma once

#include "base/hash.hpp"
#include "pipeline/link_libraries.hpp"

namespace km {

struct Linked {
  Output library;
  StepId check = 0;  // the library is ready for the audit once this has succeeded
};

// A target of the same cell that a binary links to.
struct Sibling {
  const CellBinary* binary = nullptr;
  Output library;
  std::vector<Output> objects;  // one for each of its units
};

// Links one object for each of the binary's units, and checks the result. A static library is only
// put into an archive. `siblings` are in the cell's order.
Linked add_link_steps(Graph& graph, const Goal& goal, const std::vector<Output>& objects,
                      const std::vector<Sibling>& siblings, FileDigests& digests);

}  // namespace km
