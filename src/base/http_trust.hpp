// Which certificates HTTPS trusts. A libcurl that is linked in knows no distribution's paths.
#pragma once

#include "base/files.hpp"
#include "base/process.hpp"

namespace km::http {

// Either may be empty, which leaves libcurl's own default.
struct Trust {
  std::string bundle;
  std::string folder;
};

// What the environment names, else the bundle of the system under `root`.
Trust find_trust(const Environment& env, const fs::path& root = "/");

}  // namespace km::http
