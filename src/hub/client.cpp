#include "hub/client.hpp"

#include "base/hash.hpp"

namespace km {
namespace {

constexpr int kMostPages = 1000;

std::string commit_in(const Value& field) {
  if (!is_git_hash(field.string())) field.fail("is not a commit", "");
  return field.string();
}

}  // namespace

bool HubEntry::is_sound() const {
  return path.starts_with("build/") && member_path_problem(path).empty() && is_git_hash(blob);
}

bool HubEntry::matches(const fs::path& file) const {
  // Git hashes a header too, so a file of the listed size can have only one of the two ids.
  std::error_code ignored;
  return fs::file_size(file, ignored) == size &&
         ((blob.size() == 64 && sha256_file(file) == blob) || has_git_blob_id(file, size, blob));
}

std::optional<double> hub_throttle(const http::Response& response, bool repeatable) {
  if (response.status == 503 && repeatable) return response.retry_after();
  if (response.status != 429) return std::nullopt;
  if (const auto seconds = response.retry_after()) return seconds;
  for (const std::string& part : split(response.header("ratelimit"), "; ")) {
    const auto seconds = part.starts_with("t=") ? parse_number(part.substr(2)) : std::nullopt;
    if (seconds) return static_cast<double>(*seconds);
  }
  return std::nullopt;
}

Value hub_answer(const http::Response& response) {
  return parse_json(response.body, "the answer to " + hide_secrets(response.url));
}

HubClient::HubClient(std::string endpoint, std::string repository, Fetch fetch)
    : endpoint_(std::move(endpoint)),
      repository_(std::move(repository)),
      fetch_(std::move(fetch)) {}

std::string HubClient::api_url(std::string_view action, std::string_view revision) const {
  return fmt::format("{}/api/kernels/{}{}{}{}{}", endpoint_, repository_, action.empty() ? "" : "/",
                     action, revision.empty() ? "" : "/", http::percent_encode(revision));
}

std::string HubClient::web_url() const {
  return fmt::format("{}/kernels/{}", endpoint_, repository_);
}

std::string HubClient::file_url(const std::string& commit, const std::string& path) const {
  return fmt::format("{}/resolve/{}/{}", web_url(), commit, http::percent_encode(path, "/"));
}

std::string HubClient::owner_url() const {
  return fmt::format("{}/api/organizations/{}/overview", endpoint_, owner());
}

std::map<std::string, std::string> HubClient::branches() const {
  std::map<std::string, std::string> commits;
  for (const Value& branch : hub_answer(fetch_(api_url("refs"), "")).find("branches").items())
    commits[branch.find("name").string()] = commit_in(branch.find("targetCommit"));
  return commits;
}

std::string HubClient::commit_of(const std::string& revision) const {
  return commit_in(
      hub_answer(fetch_(api_url("revision", revision), "revision " + revision)).find("sha"));
}

bool HubClient::is_private() const {
  return hub_answer(fetch_(api_url(""), "")).find("private").boolean_or(false);
}

std::vector<HubEntry> HubClient::files(const std::string& revision, const std::string& folder,
                                       bool recursive) const {
  std::vector<HubEntry> found;
  std::string url = fmt::format("{}{}{}?recursive={}", api_url("tree", revision),
                                folder.empty() ? "" : "/", folder, recursive);
  for (int page = 0; !url.empty(); ++page) {
    if (page == kMostPages) throw Error(fmt::format("the listing of {} has no end", repository_));
    const http::Response response =
        fetch_(url, fmt::format("{} folder at commit {}", folder, revision));
    for (const Value& entry : hub_answer(response).items()) {
      if (entry.find("type").string() != "file") continue;
      const Value large = entry.find("lfs");
      const Value& facts = large ? large : entry;
      found.push_back({entry.find("path").string(), facts.find("oid").string(),
                       static_cast<uint64_t>(facts.find("size").integer())});
    }
    url = response.next_page();
  }
  return found;
}

}  // namespace km
