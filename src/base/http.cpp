// A request passes through three loops. `send_with` repeats it after a failure that may pass,
// `follow_redirects` goes from one address to the next, and `attempt` is one exchange through
// libcurl.
//
// Each try starts again at the request's own URL, since the address that a redirect gave may have
// expired. A `Delivery` lasts over all of them and counts the bytes that the caller already has, so
// that a cut download goes on from there.
#include "base/http.hpp"

#include <curl/curl.h>

#include <chrono>
#include <cmath>
#include <ctime>
#include <thread>

#include "base/http_attempt.hpp"
#include "base/process.hpp"

namespace km {
namespace http {
namespace {

constexpr size_t kMaxRedirects = 10;
constexpr double kFirstWait = 0.1;  // seconds; grows fourfold, unless there is a Retry-After

[[noreturn]] void fail_request(const Request& request, std::string_view cause) {
  throw Failure(hide_secrets(fmt::format("{} {} failed: {}", request.method, request.url, cause)));
}

// Redirects are followed here and not by libcurl, which would pass on headers of our own.
Outcome follow_redirects(void* handle, const Request& request, Delivery& delivery) {
  const std::string home = origin(request.url);
  if (home.empty()) fail_request(request, "that is no http:// or https:// address");
  Hop hop{.url = request.url};
  for (size_t passed = 0; passed <= kMaxRedirects; ++passed) {
    Outcome outcome = attempt(handle, request, hop, delivery);
    const Response& response = outcome.response;
    const std::string location = response.header("location");
    if (!request.follow_redirects || !outcome.failure.empty() || response.status / 100 != 3 ||
        location.empty()) {
      return outcome;
    }
    const bool was_secure = origin(hop.url).starts_with("https:");
    hop.url = resolve_url(hop.url, location);
    const std::string next = origin(hop.url);
    if (!next.starts_with(was_secure ? "https:" : "http")) {
      fail_request(request, "it redirects to an address that is malformed or less secure");
    }
    hop.with_credentials = hop.with_credentials && next == home;
    hop.as_get = hop.as_get || response.status == 303;
  }
  fail_request(request, "too many redirects");
}

// Nothing if the outcome is final.
std::optional<double> wait_after(const Request& request, const Outcome& outcome, unsigned tries) {
  const Retries& retries = request.retries;
  const double growing = std::min(kFirstWait * std::pow(4, tries - 1), retries.max_wait);
  if (!outcome.failure.empty()) {
    if (outcome.may_pass && (outcome.never_sent || may_repeat(request))) return growing;
    return std::nullopt;
  }
  if (retries.asked_wait) {
    if (const auto seconds = retries.asked_wait(outcome.response, tries)) return seconds;
  }
  const int status = outcome.response.status;
  if (status == 429 ||
      (may_repeat(request) && contains(std::vector{408, 500, 502, 503, 504}, status))) {
    return outcome.response.retry_after().value_or(growing);
  }
  return std::nullopt;
}

Response send_with(void* handle, const Request& request) {
  Delivery delivery{.offset = request.resume_from};
  for (unsigned tries = 1;; ++tries) {
    throw_if_interrupted();
    const uint64_t before = delivery.offset;
    Outcome outcome = follow_redirects(handle, request, delivery);
    if (delivery.offset > before) tries = 1;
    const auto seconds = wait_after(request, outcome, tries);
    if (!seconds || *seconds > request.retries.max_wait || tries >= request.retries.attempts) {
      if (!outcome.failure.empty()) fail_request(request, outcome.failure);
      return std::move(outcome.response);
    }
    if (request.retries.on_wait) {
      request.retries.on_wait(outcome.failure.empty()
                                  ? fmt::format("HTTP {}", outcome.response.status)
                                  : hide_secrets(outcome.failure),
                              *seconds);
    }
    for (double left = *seconds; left > 0; left -= 0.1) {
      if (request.on_progress && !request.on_progress(0, delivery.offset)) {
        fail_request(request, "cancelled");
      }
      pause(std::min(left, 0.1));
    }
  }
}

}  // namespace

std::string Response::header(std::string_view name) const {
  for (const auto& [key, value] : headers) {
    if (key == name) return value;
  }
  return {};
}

std::string Response::next_page() const {
  for (const auto& [name, value] : headers) {
    if (name != "link") continue;
    for (const std::string& link : split(value, "<")) {
      const size_t end = link.find('>');
      if (end != std::string::npos && has_any(link.substr(end), {"rel=\"next\"", "rel=next"})) {
        return resolve_url(url, link.substr(0, end));
      }
    }
  }
  return {};
}

std::optional<double> Response::retry_after() const {
  const std::string text = header("retry-after");
  if (const auto seconds = parse_number(text)) return static_cast<double>(*seconds);
  const time_t date = curl_getdate(text.c_str(), nullptr);
  if (date < 0) return std::nullopt;
  return std::max(0.0, std::difftime(date, std::time(nullptr)));
}

Response Client::send(const Request& request) {
  std::shared_ptr<void> handle;
  if (const std::lock_guard lock(mutex_); !idle_.empty()) {
    handle = std::move(idle_.back());
    idle_.pop_back();
  }
  if (!handle) handle = new_handle();
  Response response = send_with(handle.get(), request);
  const std::lock_guard lock(mutex_);
  idle_.push_back(std::move(handle));
  return response;
}

void pause(double seconds) {
  for (double left = seconds; left > 0; left -= 0.1) {
    throw_if_interrupted();
    std::this_thread::sleep_for(std::chrono::duration<double>(std::min(left, 0.1)));
  }
}

}  // namespace http

void download(const std::string& url, const fs::path& path) {
  AtomicFile file(path);
  const Sink write = [&](std::string_view piece) { file.write(piece); };
  std::string cause;
  if (constexpr std::string_view kFile = "file://"; url.starts_with(kFile)) {
    if (stream_file(http::percent_decode(url.substr(kFile.size())), write)) return file.commit();
    cause = "there is no such file";
  } else {
    try {
      const auto response =
          http::Client().send({.url = url, .on_data = write, .retries = {.attempts = 3}});
      if (response.ok()) return file.commit();
      cause = fmt::format("HTTP {}", response.status);
    } catch (const http::Failure& failure) {
      cause = failure.what();
      cause = cause.substr(cause.find(": ") + 1);
    }
  }
  throw Error(fmt::format("cannot download {}: {}", hide_secrets(url), trim(cause)));
}

}  // namespace km
