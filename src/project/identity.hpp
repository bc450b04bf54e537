#pragma once

#include "project/sources.hpp"

namespace km {

// Which sources a build is made from.
struct Identity {
  // Ends the extension's id. Builds from different sources get different ones, so that they can
  // share a process: the commit for a clean checkout, and a digest of the content otherwise.
  std::string unique;
  std::string commit;  // empty outside git
  bool dirty = false;
  Sources sources;  // of its variants
  Strings package;  // those of them that a variant holds, relative to `python_dir()`

  // The library's stem and the operators' namespace, such as "_relu_cuda_30dc0ae".
  std::string extension_id(const Project& project, const std::string& backend) const {
    return fmt::format("_{}_{}_{}", project.module(), backend, unique);
  }
};

// `overrides` are settings from outside the project that change what is compiled.
Identity identify(const Project& project, const Strings& overrides, FileDigests& digests);

}  // namespace km
