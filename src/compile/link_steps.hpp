#pragma once

#include "base/hash.hpp"
#include "compile/commands.hpp"

namespace km {

struct Linked {
  Output library;
  StepId check = 0;  // the library is fit to ship once this has succeeded
};

// Links one object for each of the cell's units, and checks the result.
Linked add_link_steps(Graph& graph, const Target& target, const std::vector<Output>& objects,
                      FileDigests& digests);

std::vector<SdkLibrary> framework_libraries(const Target& target);

}  // namespace km
