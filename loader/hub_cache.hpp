// One repository in huggingface_hub's cache, which any number of its processes and ours may share.
//
//   blobs/<id>                     a file's bytes; complete and checked before it has this name
//   snapshots/<commit>/<path>      links to blobs
//   refs/<name>                    a commit
//   kernmill/v1/<commit>           our listing of build/, so that a warm load asks nothing
//   kernmill/v1/publisher          "trusted" or "untrusted", for offline loads
//
// A new variant enters its snapshot whole, by one rename, and one that was only considered never
// does: offline, the stock client takes any variant folder that it sees.
#pragma once

#include "loader/hub_reader.hpp"

namespace km::loader {

class HubCache {
 public:
  HubCache(fs::path root, const std::string& repository);

  const fs::path& root() const { return root_; }
  const fs::path& dir() const { return dir_; }
  fs::path blob(const HubEntry& file) const { return dir_ / "blobs" / file.blob; }
  fs::path blob_lock(const HubEntry& file) const;
  fs::path snapshot(const std::string& commit) const { return dir_ / "snapshots" / commit; }

  // Empty if there is none.
  std::string read_ref(const std::string& name) const;
  // Ours, else that of a recent huggingface_hub.
  std::optional<std::vector<HubEntry>> read_listing(const std::string& commit) const;
  // Nothing if only another client has fetched from the repository.
  std::optional<bool> read_trust() const;
  // These three do nothing in a cache that cannot be written.
  void write_trust(bool trusted) const;
  void write_ref(const std::string& name, const std::string& commit) const;
  void write_listing(const std::string& commit, const std::vector<HubEntry>& files) const;

  // `files` lie in `folder` of the repository, and their blobs are there.
  void link(const std::string& commit, const std::string& folder,
            std::vector<HubEntry> files) const;
  // "x leads out of the cache" for each such link among `files`, which are relative to `folder`.
  Strings escapes(const fs::path& folder, const Strings& files) const;

 private:
  fs::path root_;
  fs::path dir_;
};

}  // namespace km::loader
