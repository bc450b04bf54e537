// From a request to one verified kernel on disk.
#pragma once

#include "loader/choice.hpp"
#include "loader/failure.hpp"

namespace km::loader {

struct Resolution {
  std::string variant;
  std::string commit;
  KernelMetadata metadata;
  std::optional<Contents> contents;  // absent if it was not downloaded
  std::vector<Library> libraries;    // those that are kernels
  std::vector<Rejection> others;     // every other candidate
};

struct ResolveOptions {
  bool download = true;
  // The last word on a candidate; it may throw a Misfit.
  std::function<void(const Resolution&)> accept = [](const Resolution&) {};
};

// Tries the candidates in order. One that does not fit gives way to the next; one that fails
// verification ends the search. Throws a Failure with a reason for each if none is left.
Resolution resolve(const Request& request, const System& system,
                   const ResolveOptions& options = {});
// Downloads and verifies every variant.
std::vector<Resolution> fetch_every_variant(const Request& request);

// The path that LOCAL_KERNELS puts in a repository's place, or an empty one.
fs::path local_override(const std::string& repository);

}  // namespace km::loader
