// HTTP requests, with retries and resumed downloads. The usual proxy variables are honoured, and
// SSL_CERT_FILE or CURL_CA_BUNDLE for certificates.
#pragma once

#include <memory>
#include <mutex>

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/url.hpp"

namespace km {

// Saves `url` at `path`, whole or not at all.
void download(const std::string& url, const fs::path& path);

namespace http {

using Headers = std::vector<std::pair<std::string, std::string>>;

// Sent only to the scheme, host and port of the request's own URL, wherever redirects lead.
struct Credentials {
  std::string bearer;
  std::string user;  // Basic authentication, or the key's id with `aws_region`
  std::string password;
  // Signs for S3 with SigV4. The payload is unsigned unless an x-amz-content-sha256 is given.
  std::string aws_region;
  Headers headers;
};

struct FilePart {
  fs::path path;
  uint64_t offset = 0;
  std::optional<uint64_t> size;  // else all the rest
};

struct Response {
  int status = 0;
  std::string url;  // that answered, after redirects
  Headers headers;  // with names in lower case
  std::string body;

  bool ok() const { return status >= 200 && status < 300; }
  // `name` is in lower case. Empty if there is none.
  std::string header(std::string_view name) const;
  // The `Link` with rel="next", as a whole URL; empty on the last page.
  std::string next_page() const;
  // In seconds from now, whether the header gives those or a date.
  std::optional<double> retry_after() const;
};

struct Retries {
  // In all, and counted anew when a download has moved on. For cut connections, 408, 429, 500, 502,
  // 503 and 504. A POST or PATCH is repeated only if the server cannot have acted on it.
  unsigned attempts = 5;
  bool repeat_any_method = false;
  double max_wait = 60;  // seconds; a response that asks for more is returned
  // Recognises a service's own ways to say "later", and gives the seconds to wait.
  std::function<std::optional<double>(const Response&, unsigned attempt)> asked_wait;
  std::function<void(std::string_view cause, double seconds)> on_wait;
};

struct Request {
  std::string method = "GET";
  std::string url;
  Headers headers;
  Credentials credentials;
  std::string body;
  FilePart file;  // streamed in place of `body`, if it has a path

  // Receives the body of a 2xx response in place of `Response::body`: each byte once and in order,
  // even across retries. What it throws passes through `send`.
  Sink on_data;
  // For `on_data`: the bytes before this offset are left out, whether or not the server has ranges.
  uint64_t resume_from = 0;
  uint64_t max_body = uint64_t{256} << 20;  // of what is kept in memory

  bool follow_redirects = true;
  double connect_timeout = 30;  // seconds
  unsigned stall_seconds = 60;  // an attempt ends after this long below `min_speed`
  unsigned min_speed = 1;       // bytes a second
  Retries retries;
  // Called at least once a second, waits included. False ends the request with a Failure.
  std::function<bool(uint64_t sent, uint64_t received)> on_progress;
};

// No whole response came.
class Failure : public Error {
 public:
  using Error::Error;
};

// Keeps connections open between requests. Thread-safe.
class Client {
 public:
  // Returns any status. Throws Failure, or Interrupted after a signal.
  Response send(const Request& request);

 private:
  std::mutex mutex_;
  std::vector<std::shared_ptr<void>> idle_;
};

// Sleeps, but throws Interrupted soon after a signal.
void pause(double seconds);

}  // namespace http
}  // namespace km
