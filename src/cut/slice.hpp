// Slicing: one arch's pass over a unit, cut down to the device code and what that needs. Host code
// gives way to the list of what it instantiates. The toolkit's headers are never cut.
#pragma once

#include "cut/unit_text.hpp"
#include "formats/nvcc_stub.hpp"

namespace km {

struct Slice {
  std::string text;
  std::string places;    // as in PackedExcerpt; empty if lines keep their places
  std::string launches;  // for `require_same_launches`
};

// With `in_place`, every token keeps its file, line and column. Throws an Error that says what
// stands in the way.
Slice slice(std::string_view preprocessed, const HeaderRoots& roots, const NvccStub& stub,
            bool in_place);

}  // namespace km
