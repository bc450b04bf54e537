#include "loader/hub_reader.hpp"

#include "base/embedded.hpp"
#include "base/hash.hpp"
#include "base/process.hpp"
#include "base/url.hpp"
#include "base/utf8.hpp"
#include "hub/metadata.hpp"
#include "hub/settings.hpp"
#include "loader/failure.hpp"

namespace km::loader {
namespace {

// Twice the Hub's window for rate limits.
constexpr double kLongestThrottle = 600;
constexpr int kMostThrottles = 30;
constexpr const char* kTryLater =
    "try again later, or set HF_HUB_OFFLINE=1 to use a kernel that is in the cache";

// A proxy or a portal may answer in the Hub's place.
template <class Ask>
auto answer_to(const Ask& ask) {
  try {
    return ask();
  } catch (const Failure&) {
    throw;
  } catch (const Error& error) {
    throw Failure(KERNMILL_NETWORK, printable(error.what()), "check HF_ENDPOINT and any proxy");
  }
}

}  // namespace

HubReader::HubReader(const Request& request)
    : request_(request),
      hub_(hub_endpoint(), request.source,
           [this](const std::string& url, const std::string& what) {
             http::Response response = send({.url = url});
             expect_success(response, printable(what));
             return response;
           }),
      token_(request.token) {
  if (token_.empty() && hub_allows_implicit_token()) token_ = stored_hub_token();
}

http::Response HubReader::send(http::Request request) {
  using Seconds = std::chrono::duration<double>;
  request.headers = {{"User-Agent", fmt::format("kernmill/{}", program_version())}};
  if (http::origin(request.url) == http::origin(hub_.endpoint()))
    request.credentials.bearer = token_;
  // The client gives a throttled request back at once, since it waits no longer than this.
  request.retries = {.attempts = 4, .max_wait = 2};
  request.retries.asked_wait = [](const http::Response& response, unsigned) {
    return hub_throttle(response, true) ? std::optional(kLongestThrottle) : std::nullopt;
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
    const auto asked = hub_throttle(response, true);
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

void HubReader::expect_success(const http::Response& response, const std::string& what) const {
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

bool HubReader::trusts_publisher() {
  const auto response = send({.url = hub_.owner_url()});
  if (response.status >= 500 || (response.status == 401 && !token_.empty()))
    expect_success(response, "");
  const auto says_trusted = [&] {
    return hub_answer(response).find("trustedKernelPublisher").boolean_or(false);
  };
  if (response.ok()) return answer_to(says_trusted);
  // Only organisations can be trusted, and a user is none.
  if (response.status == 404) return false;
  refuse_publisher(request_.source,
                   fmt::format(": the organisation's look-up gave HTTP {}", response.status));
}

void HubReader::refuse_publisher(const std::string& repository, const std::string& detail) {
  throw Failure(KERNMILL_UNTRUSTED,
                fmt::format("{} is not from a trusted publisher{}", repository, detail),
                "if you trust its code, set trust_remote_code (--trust-remote-code)");
}

std::map<uint64_t, std::string> HubReader::versions() {
  std::map<uint64_t, std::string> commits;
  for (const auto& [name, commit] : answer_to([&] { return hub_.branches(); })) {
    const auto number = name.starts_with('v') ? parse_number(name.substr(1)) : std::nullopt;
    if (number) commits[*number] = commit;
  }
  return commits;
}

std::string HubReader::commit_of(const std::string& revision) {
  return answer_to([&] { return hub_.commit_of(revision); });
}

std::vector<HubEntry> HubReader::list_builds(const std::string& commit) {
  std::vector<HubEntry> files = answer_to([&] { return hub_.files(commit, "build", true); });
  std::erase_if(files, [](const HubEntry& file) { return is_bytecode(file.path); });
  for (const HubEntry& file : files) {
    if (file.is_sound()) continue;
    throw Failure(KERNMILL_UNVERIFIED,
                  fmt::format("the Hub lists {} with id {}, which could leave the cache",
                              printable(file.path), printable(file.blob)),
                  "tell the kernel's publisher");
  }
  return files;
}

void HubReader::download(const std::string& commit, const HubEntry& file, uint64_t offset,
                         const Sink& sink, const std::atomic<bool>& stop) {
  const auto response = send({.url = hub_.file_url(commit, file.path),
                              .on_data = sink,
                              .resume_from = offset,
                              .on_progress = [&](uint64_t, uint64_t) { return !stop; }});
  expect_success(response, "file " + file.path);
}

}  // namespace km::loader
