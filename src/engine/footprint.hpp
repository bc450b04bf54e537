// Decides whether a step would read the same bytes today as when it ran.
//
// A footprint holds the digest of each file that was read, and its central rule covers the files
// that were not: every name that the step may have looked for, in every folder that it searched,
// is either among those files or does not exist. So a new header that shadows an old one, or that
// flips `__has_include`, is a change.
//
// A sealed mount is compared by its seal. If nothing in it was found, another folder may take its
// place provided that it too has none of the names. That is how a unit free of Torch headers is
// preprocessed once for all Torch versions.
#pragma once

#include <map>
#include <unordered_set>

#include "base/hash.hpp"
#include "engine/blob_store.hpp"
#include "engine/step.hpp"

namespace km {

struct Footprint {
  std::map<std::string, std::string> files;  // path to digest; "" if it did not exist
  std::map<std::string, std::string> used_seals;
  std::map<std::string, std::string> unused_seals;
  Strings dirs;
  std::string names;  // a blob, one name to a line
};

// Begins the difference for a sealed mount that has been replaced.
inline constexpr std::string_view kOtherMount = "it reads from another";

// Remembers folder listings, so it serves one look at the disk. Not thread-safe.
class FootprintChecker {
 public:
  FootprintChecker(const BlobStore& blobs, FileDigests& digests)
      : blobs_(blobs), digests_(digests) {}

  // Nothing if a file has changed since the step's folder `dir` was made at `started`.
  std::optional<Footprint> capture(const Step& step, const Reads& reads, const fs::path& dir,
                                   const timespec& started);
  // What differs now, in words. Empty if nothing does.
  std::string difference(const Step& step, const Footprint& footprint);

 private:
  const Strings* load_names(const std::string& blob);
  const Strings& present(const std::string& dir, const std::string& blob, const Strings& names);

  const BlobStore& blobs_;
  FileDigests& digests_;
  std::map<std::string, Strings> names_;
  std::map<std::string, std::unordered_set<std::string>> listings_;
  std::map<std::string, Strings> present_;
};

}  // namespace km
