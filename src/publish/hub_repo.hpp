// The requests that change a repository on the Hub. Reading it is left to `HubClient`.
//
// A commit takes three steps. The Hub is asked which of its files must go to Git LFS; those are
// stored, whole or in parts; then one request names them, and carries the other files itself.
#pragma once

#include <map>
#include <string>

#include "hub/client.hpp"
#include "publish/service.hpp"

namespace km {

struct HubFile {
  std::string path;  // in the repository
  fs::path source;   // empty for a file to delete
  uint64_t size = 0;
  std::string sha256;

  static HubFile read(std::string path, const fs::path& source);
  // `id` is as in HubRepo::Tree.
  bool has_id(const std::string& id) const;
};

struct HubCommit {
  std::string revision;
  std::string summary;
  std::string description;
  bool opens_pull_request = false;
  std::vector<HubFile> files;
};

// It waits as long as the Hub asks.
class HubService : public Service {
 public:
  HubService(std::string endpoint, std::string token, std::string access_hint);
};

class HubRepo {
 public:
  // The id of each file, by its path: the SHA-256 of a large one, and git's for any other.
  using Tree = std::map<std::string, std::string>;

  HubRepo(Service& api, std::string id);

  std::string url() const { return hub_.web_url(); }
  // Nothing if there is no such repository.
  std::optional<Strings> branches();
  bool is_private() const { return hub_.is_private(); }
  void require_write_access();
  Tree tree(const std::string& revision, bool recursive);
  // The number of `author`'s open pull request with this title.
  std::optional<int64_t> find_pull_request(const std::string& title, const std::string& author);

  // False if it exists already.
  bool create(bool is_private);
  // False if the Hub refuses.
  bool remove();
  // These do nothing if it is done already.
  void create_branch(const std::string& name, const std::string& from = {});
  void delete_branch(const std::string& name);

  // Stores the large files first. Returns the pull request's number, if it opens one.
  std::optional<int64_t> commit(const HubCommit& commit);

 private:
  Value identity() const;
  // Sends a request whose repetition does no harm.
  http::Request harmless_post(const std::string& where, const Value& json) const;
  std::vector<const HubFile*> find_large(const HubCommit& commit);
  void store(const std::vector<const HubFile*>& files, const std::string& revision);
  void store_one(const HubFile& file, const Value& actions);
  http::Request lfs_request(const std::string& where, const Value& json) const;

  Service& api_;
  HubClient hub_;
};

// For Trusted Publishers: a CI job trades proof of its identity for a token.
// `resource` is like "kernels/OWNER/NAME". The identity is HF_OIDC_ID_TOKEN, else GitHub's.
std::string trusted_publisher_token(const std::string& endpoint, const std::string& resource);

}  // namespace km
