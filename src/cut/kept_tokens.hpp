#pragma once

#include "cut/reach.hpp"

namespace km {

enum class Tidiness {
  as_written,
  // For cicc alone: also without empty namespaces and the host compiler's pragmas, which would
  // make equal device code differ between releases of a header.
  tidy,
};

// For each token, whether it belongs to a kept declaration or to a namespace that is needed.
std::vector<bool> kept_tokens(const UnitText& text, const Reach& reach, Tidiness tidiness);

}  // namespace km
