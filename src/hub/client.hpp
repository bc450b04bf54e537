// The Hub's addresses and listings for one kernel repository, for loading and for publishing.
//
// The two differ in how they send: the loader shares a wait among its threads and answers with
// the C API's codes, while publishing must know whether a write took effect. So each passes in its
// own `Fetch`, and both take the length of a wait from `hub_throttle`. Nothing here writes.
#pragma once

#include <map>

#include "base/http.hpp"
#include "formats/document.hpp"

namespace km {

struct HubEntry {
  std::string path;  // in the repository
  std::string blob;  // git's id or, for a large file, the SHA-256 of its content
  uint64_t size = 0;

  // It lies in a variant, and its fields are safe to make paths of.
  bool is_sound() const;
  bool matches(const fs::path& file) const;
};

// The seconds that a response asks to wait, by Retry-After or by `RateLimit: "api";r=0;t=55`.
// A 503 counts only if the request is `repeatable`, since the Hub may have acted on it.
std::optional<double> hub_throttle(const http::Response& response, bool repeatable);

// Its methods throw Error for an answer that is not the Hub's.
class HubClient {
 public:
  // GETs a URL, and throws unless the status is 2xx. `what` completes "the repository has no ...".
  using Fetch = std::function<http::Response(const std::string& url, const std::string& what)>;

  HubClient(std::string endpoint, std::string repository, Fetch fetch);

  const std::string& endpoint() const { return endpoint_; }
  const std::string& repository() const { return repository_; }
  std::string owner() const { return repository_.substr(0, repository_.find('/')); }

  // Like ".../api/kernels/OWNER/NAME/tree/v1". The revision may be empty.
  std::string api_url(std::string_view action, std::string_view revision = {}) const;
  std::string web_url() const;
  std::string file_url(const std::string& commit, const std::string& path) const;
  std::string owner_url() const;

  // Their commits, by name.
  std::map<std::string, std::string> branches() const;
  std::string commit_of(const std::string& revision) const;
  // False unless the Hub says so.
  bool is_private() const;
  // The files in a folder, which may be empty for the root.
  std::vector<HubEntry> files(const std::string& revision, const std::string& folder,
                              bool recursive) const;

 private:
  std::string endpoint_;
  std::string repository_;
  Fetch fetch_;
};

Value hub_answer(const http::Response& response);

}  // namespace km
