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
#include <set>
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

// Serves one look at the disk: it asks once about each path, and keeps to the answer. Not
// thread-safe.
class FootprintChecker {
 public:
  FootprintChecker(const BlobStore& blobs, FileDigests& digests)
      : blobs_(blobs), digests_(digests) {}

  // Nothing if a file has changed since the step's folder `dir` was made at `started`.
  std::optional<Footprint> capture(const Step& step, const Reads& reads, const fs::path& dir,
                                   const timespec& started);
  // What differs now, in words. Empty if nothing does.
  std::string difference(const Step& step, const Footprint& footprint);
  // Frees the lists of names, which are long, and keeps what it has seen of the disk.
  void forget_names();

 private:
  friend class FootprintUnion;
  const std::string& digest_of(const std::string& path);
  std::string put_names(const Strings& names, const fs::path& scratch) const;
  const Strings* load_names(const std::string& blob);
  bool exists(const std::string& path);
  const Strings& present(const std::string& dir, const std::string& blob, const Strings& names);

  const BlobStore& blobs_;
  FileDigests& digests_;
  std::map<std::string, Strings> names_;
  std::map<std::string, std::unordered_set<std::string>> listings_;
  std::map<std::string, Strings> present_;
  std::unordered_map<std::string, std::string> seen_digests_;
  std::unordered_map<std::string, bool> seen_files_;
  std::unordered_set<std::string> paths_;  // one copy for all unions
};

// Makes one footprint that holds only where each of several does.
//
// Each part is first held to the checker's look at the disk. The union then notes, from the same
// look, every name of any part that lies in any part's folder. So while it holds, no part can find
// a file that it did not find then.
class FootprintUnion {
 public:
  // `like` has the mounts of all the parts' steps.
  FootprintUnion(const Step& like, FootprintChecker& checker) : like_(like), checker_(checker) {}

  void add(const Footprint& part);
  void spoil() { sound_ = false; }
  // Nothing if it is spoilt, or a part did not hold. `scratch` is a folder to write in.
  std::optional<Footprint> finish(const fs::path& scratch);

 private:
  const Step& like_;
  FootprintChecker& checker_;
  bool sound_ = true;
  std::unordered_set<const std::string*> files_;
  std::map<std::string, std::string> used_seals_;
  std::set<std::string> dirs_;
  std::set<std::string> name_blobs_;
};

}  // namespace km
