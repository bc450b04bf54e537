// `result`, as Nix leaves it: a link to a folder that holds one build and never changes. The
// folders lie in `.kernmill-results` beside it, and last while a link there points to them.
#pragma once

#include "base/locks.hpp"

namespace km {

class ResultLink {
 public:
  // Throws if `dir` has a `result` that is not a build's link.
  explicit ResultLink(const fs::path& dir);

  // To be filled. It does not exist yet.
  fs::path staged() const { return scratch_.path() / "new"; }
  // Points the link at it, in one step. Returns where it now lies.
  fs::path commit();

 private:
  fs::path link_;
  fs::path store_;
  ScratchDir scratch_;
};

}  // namespace km
