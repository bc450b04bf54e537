// Where kernels come from. A source lists candidates by name, and fetches or unpacks one only when
// asked.
#pragma once

#include "loader/metadata.hpp"
#include "loader/request.hpp"

namespace km::loader {

// A kernel's files, all present and verified.
struct Contents {
  fs::path dir;
  Strings files;
  bool had_digests = false;
};

struct Candidate {
  std::string name;
  Claims claims;
  bool sole = false;  // the caller named it, so it sets the backend
  int tier = 0;       // lower ones are tried first, whatever they are built for

  // Either may throw a Misfit.
  std::function<KernelMetadata()> metadata;
  std::function<Contents(const KernelMetadata&)> install;
  std::function<bool()> needs_download = [] { return false; };
};

struct Source {
  std::string title;  // for messages
  std::string commit;
  std::vector<Candidate> candidates;
  // Set if these are only the cached ones, and the Hub may have more.
  std::function<Source()> look_further;
  std::function<void()> on_installed = [] {};
};

// Nothing for a name that the stock client passes over. The caller adds the functions.
std::optional<Candidate> variant_candidate(const std::string& name);

// A variant, a wheel, or a folder that holds either.
Source open_path(const fs::path& path);
// `paths` lie in `top`.
std::vector<Candidate> wheel_candidates(const std::vector<fs::path>& paths, const fs::path& top);
// The request must outlive it.
Source open_repository(const Request& request);

}  // namespace km::loader
