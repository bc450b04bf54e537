#include "engine/remote_http.hpp"

#include "base/hash.hpp"

namespace km {
namespace {

// Bytes a second, on each of several connections. Below this, compiling is likely to be quicker.
constexpr unsigned kSlowestTransfer = 4096;

// S3 names the cause in the body.
std::string s3_code(const http::Response& response) {
  const size_t start = response.body.find("<Code>");
  if (start == std::string::npos) return {};
  const std::string_view rest = std::string_view(response.body).substr(start + 6);
  return {rest.begin(), std::ranges::find_if_not(rest, is_word_char)};
}

class HttpRemote : public Remote {
 public:
  explicit HttpRemote(HttpPlace place) : place_(std::move(place)) {}

  std::string where() const override { return place_.title; }

  bool get(const std::string& name, const Sink& sink) override {
    http::Request request = new_request("GET", place_.url + name);
    request.on_data = sink;
    const http::Response response = client_.send(request);
    // S3 does not tell those who may not list the bucket that a file is missing.
    const bool hidden = place_.s3 && response.status == 403 && s3_code(response) == "AccessDenied";
    if (hidden || (response.status == 404 && s3_code(response) != "NoSuchBucket")) return false;
    require_success(response, "GET");
    return true;
  }

  // Whatever else it answers, the upload that follows will say more.
  bool has(const std::string& name) override {
    return client_.send(new_request("HEAD", place_.url + name)).ok();
  }

  void put(const std::string& name, std::string_view bytes) override {
    http::Request request = new_request("PUT", place_.url + name, bytes);
    request.headers.emplace_back("Content-Type", "application/octet-stream");
    http::Response response = client_.send(request);
    // WebDAV makes no folders by itself. The standard's status is 409; nginx gives 500.
    if (!place_.s3 && contains(std::vector{404, 409, 500}, response.status)) {
      make_folder(request.url.substr(0, request.url.rfind('/') + 1));
      response = client_.send(request);
    }
    require_success(response, "PUT");
  }

 private:
  http::Request new_request(const char* method, std::string url, std::string_view body = {}) const {
    http::Request request{.method = method,
                          .url = std::move(url),
                          .credentials = place_.credentials,
                          .body = std::string(body)};
    if (!place_.credentials.aws_region.empty()) {
      request.headers.emplace_back("x-amz-content-sha256", sha256(body));
    }
    request.max_body = uint64_t{1} << 20;
    // S3 redirects to say that the region is wrong, and the signature would not hold there.
    request.follow_redirects = !place_.s3;
    request.connect_timeout = place_.timeout;
    request.stall_seconds = place_.timeout;
    request.min_speed = kSlowestTransfer;
    request.retries.attempts = 1;
    return request;
  }

  // Only the cache's own folder and those in it.
  void make_folder(const std::string& url) {
    const auto make = [&] { return client_.send(new_request("MKCOL", url)).status; };
    if (make() != 409 || url == place_.url) return;
    make_folder(url.substr(0, url.rfind('/', url.size() - 2) + 1));
    make();
  }

  void require_success(const http::Response& response, const char* method) const {
    if (response.ok()) return;
    std::string message = fmt::format("it answers {} with status {}", method, response.status);
    if (const std::string code = s3_code(response); !code.empty()) message += " " + code;
    const std::string region = response.header("x-amz-bucket-region");
    if (!region.empty() && std::ranges::all_of(replace_all(region, "-", ""), is_word_char)) {
      message += fmt::format(" (the bucket is in {})", region);
    }
    const bool lasting = contains(std::vector{301, 401, 403, 405, 501}, response.status) ||
                         s3_code(response) == "NoSuchBucket";
    if (lasting) throw RemoteRefusal(message);
    throw Error(message);
  }

  HttpPlace place_;
  http::Client client_;
};

}  // namespace

std::unique_ptr<Remote> open_http_remote(HttpPlace place) {
  return std::make_unique<HttpRemote>(std::move(place));
}

}  // namespace km
