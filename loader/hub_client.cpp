#include "loader/hub_client.hpp"

#include "base/embedded.hpp"
#include "base/hash.hpp"
#include "base/process.hpp"
#include "base/url.hpp"
#include "base/utf8.hpp"
#include "formats/document.hpp"
#include "hub/metadata.hpp"
#include "hub/settings.hpp"
#include "loader/failure.hpp"

namespace km::loader {
namespace {

// Twice the Hub's window for rate limits.
constexpr double kLongestThrottle = 600;
constexpr int kMostThrottles = 30;
constexpr int kMostPages = 1000;
constexpr const char* kTryLater =
    "try again later, or set HF_HUB_OFFLINE=1 to use a kernel that is in the cache";

// By Retry-After, or by the Hub's own `RateLimit: "api";r=0;t=55`.
std::optional<double> throttle_of(const http::Response& response) {
  if (response.status != 429 && response.status != 503) return std::nullopt;
  if (const auto seconds = response.retry_after()) return seconds;
  for (const std::string& part : split(response.header("ratelimit"), "; ")) {
    const auto seconds = part.starts_with("t=") ? parse_number(part.substr(2)) : std::nullopt;
    if (seconds && response.status == 429) return static_cast<double>(*seconds);
  }
  return std::nullopt;
}

// A proxy or a portal may answer in the Hub's place.
template <class Read>
auto read_answer(const http::Response& response, const Read& read) {
  try {
    return read(parse_json(response.body, "the answer to " + hide_secrets(response.url)));
  } catch (const Failure&) {
    throw;
  } catch (const Error& error) {
    throw Failure(KERNMILL_NETWORK, printable(error.what()), "check HF_ENDPOINT and any proxy");
  }
}

std::string commit_in(const Value& field) {
  if (!is_commit(field.string())) field.fail("is not a commit", "");
  return field.string();
}

HubFile file_in(const Value& entry) {
  const Value large = entry.find("lfs");
  const Value& facts = large ? large : entry;
  HubFile file{entry.find("path").string(), facts.find("oid").string(),
               static_cast<uint64_t>(facts.find("size").integer())};
  if (!file.is_sound()) {
    throw Failure(KERNMILL_UNVERIFIED,
                  fmt::format("the Hub lists {} with id {}, which could leave the cache",
                              printable(file.path), printable(file.blob)),
                  "tell the kernel's publisher");
  }
  return file;
}

}  // namespace

bool is_commit(std::string_view text) { return is_git_hash(text); }

bool HubFile::is_sound() const {
  return path.starts_with("build/") && member_path_problem(path).empty() && is_git_hash(blob);
}

bool HubFile::matches(const fs::path& file) const {
  // Git hashes a header too, so a file of the listed size can have only one of the two ids.
  std::error_code ignored;
  return fs::file_size(file, ignored) == size &&
         ((blob.size() == 64 && digest_file("sha256", file) == blob) ||
          has_git_blob_id(file, size, blob));
}

HubClient::HubClient(const Request& request)
    : request_(request), endpoint_(hub_endpoint()), token_(request.token) {
  if (token_.empty() && hub_allows_implicit_token()) token_ = stored_hub_token();
}

std::string HubClient::api_url(const std::string& tail) const {
  return fmt::format("{}/api/kernels/{}/{}", endpoint_, request_.source, tail);
}

http::Response HubClient::send(http::Request request) {
  using Seconds = std::chrono::duration<double>;
  request.headers = {{"User-Agent", fmt::format("kernmill/{}", program_version())}};
  if (http::origin(request.url) == http::origin(endpoint_)) request.credentials.bearer = token_;
  // The client gives a throttled request back at once, since it waits no longer than this.
  request.retries = {.attempts = 4, .max_wait = 2};
  request.retries.asked_wait = [](const http::Response& response, unsigned) {
    return throttle_of(response) ? std::optional(kLongestThrottle) : std::nullopt;
  };
  uint64_t offset = request.resume_from;
  if (request.on_data) {
    request.on_data = [&offset, sink = request.on_data](std::string_view piece) {
      sink(piece);
      offset += piece.size();
    };
  }
  double waited = 0;
  for (int throttles = 0;; ++throttles) {
    for (double left = 0; (left = Seconds(not_before_.load() - Clock::now()).count()) > 0;) {
      if (request.on_progress && !request.on_progress(0, 0)) throw Error("cancelled");
      http::pause(std::min(left, 0.1));
    }
    request.resume_from = offset;
    http::Response response;
    try {
      response = client_.send(request);
    } catch (const http::Failure& failure) {
      throw Failure(KERNMILL_NETWORK, failure.what(), kTryLater);
    }
    const auto asked = throttle_of(response);
    if (!asked) return response;
    const double seconds = std::max(*asked, 0.05);
    if ((waited += seconds) > kLongestThrottle || throttles == kMostThrottles) {
      throw Failure(KERNMILL_NETWORK,
                    fmt::format("the Hub limits our requests, and asks to wait {:.0f} s", seconds),
                    token_.empty() ? "set HF_TOKEN for a higher limit, or try later" : kTryLater);
    }
    request_.on_progress(fmt::format("the Hub asks to wait {:.0f} s", seconds));
    const auto until = Clock::now() + std::chrono::duration_cast<Clock::duration>(Seconds(seconds));
    for (auto known = not_before_.load(); known < until;) {
      if (not_before_.compare_exchange_weak(known, until)) break;
    }
  }
}

void HubClient::expect_success(const http::Response& response, const std::string& what) const {
  if (response.ok()) return;
  if (response.status == 401 && !token_.empty()) {
    throw Failure(KERNMILL_NOT_FOUND,
                  fmt::format("the Hub refuses this token for {} (HTTP 401): it may have expired",
                              request_.source),
                  "log in again with `hf auth login`, or set HF_TOKEN to a valid token");
  }
  const std::string code = response.header("x-error-code");
  if (response.status == 404 && code != "RepoNotFound" && !what.empty())
    throw Failure(KERNMILL_NOT_FOUND, fmt::format("{} has no {}", request_.source, what));
  if (contains(std::vector{401, 403, 404}, response.status)) {
    throw Failure(
        KERNMILL_NOT_FOUND,
        fmt::format("there is no kernel repository {} that {} may read (HTTP {})", request_.source,
                    token_.empty() ? "the public" : "this token", response.status),
        "check its name; for a private or gated one, set HF_TOKEN");
  }
  throw Failure(KERNMILL_NETWORK,
                fmt::format("HTTP {} from {}", response.status, hide_secrets(response.url)),
                kTryLater);
}

bool HubClient::trusts_publisher() {
  const std::string owner = request_.source.substr(0, request_.source.find('/'));
  const auto response =
      send({.url = fmt::format("{}/api/organizations/{}/overview", endpoint_, owner)});
  if (response.status >= 500 || (response.status == 401 && !token_.empty()))
    expect_success(response, "");
  const auto says_trusted = [](const Value& overview) {
    return overview.find("trustedKernelPublisher").boolean_or(false);
  };
  if (response.ok()) return read_answer(response, says_trusted);
  // Only organisations can be trusted, and a user is none.
  if (response.status == 404) return false;
  refuse_publisher(request_.source,
                   fmt::format(": the organisation's look-up gave HTTP {}", response.status));
}

void HubClient::refuse_publisher(const std::string& repository, const std::string& detail) {
  throw Failure(KERNMILL_UNTRUSTED,
                fmt::format("{} is not from a trusted publisher{}", repository, detail),
                "if you trust its code, set trust_remote_code (--trust-remote-code)");
}

std::map<uint64_t, std::string> HubClient::versions() {
  const auto response = send({.url = api_url("refs")});
  expect_success(response, "");
  return read_answer(response, [](const Value& refs) {
    std::map<uint64_t, std::string> commits;
    for (const Value& branch : refs.find("branches").items()) {
      const std::string name = branch.find("name").string();
      const auto number = name.starts_with('v') ? parse_number(name.substr(1)) : std::nullopt;
      if (number) commits[*number] = commit_in(branch.find("targetCommit"));
    }
    return commits;
  });
}

std::string HubClient::commit_of(const std::string& revision) {
  const auto response = send({.url = api_url("revision/" + http::percent_encode(revision))});
  expect_success(response, "revision " + printable(revision));
  return read_answer(response, [](const Value& info) { return commit_in(info.find("sha")); });
}

std::vector<HubFile> HubClient::list_builds(const std::string& commit) {
  std::vector<HubFile> files;
  std::string url = api_url(fmt::format("tree/{}/build?recursive=true", commit));
  for (int page = 0; !url.empty(); ++page) {
    if (page == kMostPages)
      throw Failure(KERNMILL_NETWORK, fmt::format("the listing of {} has no end", request_.source));
    const auto response = send({.url = url});
    expect_success(response, "build folder at commit " + commit);
    read_answer(response, [&](const Value& entries) {
      for (const Value& entry : entries.items()) {
        if (entry.find("type").string() == "file" && !is_bytecode(entry.find("path").string()))
          files.push_back(file_in(entry));
      }
    });
    url = response.next_page();
  }
  return files;
}

void HubClient::download(const std::string& commit, const HubFile& file, uint64_t offset,
                         const Sink& sink, const std::atomic<bool>& stop) {
  const auto response =
      send({.url = fmt::format("{}/kernels/{}/resolve/{}/{}", endpoint_, request_.source, commit,
                               http::percent_encode(file.path, "/")),
            .on_data = sink,
            .resume_from = offset,
            .on_progress = [&](uint64_t, uint64_t) { return !stop; }});
  expect_success(response, "file " + file.path);
}

}  // namespace km::loader
