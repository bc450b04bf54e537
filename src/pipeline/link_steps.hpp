#pragma once

#include "base/hash.hpp"
#include "pipeline/link_libraries.hpp"

namespace km {

struct Linked {
  Output library;
  StepId check = 0;  // the library is ready for the audit once this has succeeded
};

// Links one object for each of the binary's units, and checks the result. `siblings` are the
// libraries of the cell that it links to.
Linked add_link_steps(Graph& graph, const Goal& goal, const std::vector<Output>& objects,
                      const std::vector<Input>& siblings, FileDigests& digests);

}  // namespace km
