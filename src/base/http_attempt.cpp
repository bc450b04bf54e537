// A `Transfer` sets up a libcurl handle for one exchange, and resets it afterwards. The handle
// keeps its connections.
//
// libcurl calls back into C++, and no exception may cross it. So each callback stores what it
// caught and aborts the transfer, and `run` throws it again.
//
// A resumed download asks for a range, but a server may answer with the whole file. `take_body`
// works out where the answer starts, and drops the bytes that were delivered before.
#include "base/http_attempt.hpp"

#include <curl/curl.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <exception>

#include "base/embedded.hpp"
#include "base/process.hpp"
#include "base/url.hpp"

namespace km::http {
namespace {

class Transfer {
 public:
  Transfer(CURL* curl, const Request& request, const Hop& hop, Delivery& delivery)
      : curl_(curl), request_(request), hop_(hop), delivery_(delivery) {}
  Transfer(const Transfer&) = delete;
  Transfer& operator=(const Transfer&) = delete;
  ~Transfer() {
    curl_easy_reset(curl_);
    curl_slist_free_all(headers_);
  }

  Outcome run() {
    set_limits();
    set_trust();
    set_method();
    set_headers();
    set_callbacks();
    const CURLcode code = curl_easy_perform(curl_);
    if (code != CURLE_OK) throw_if_interrupted();
    if (thrown_) std::rethrow_exception(thrown_);
    response_.url = hop_.url;
    Outcome outcome{.response = std::move(response_)};
    // A server may refuse an upload and hang up before all of it is sent.
    if (code == CURLE_OK || (code == CURLE_SEND_ERROR && outcome.response.status >= 400)) {
      return outcome;
    }
    outcome.failure = detail_[0] != '\0' ? detail_.data() : curl_easy_strerror(code);
    if (code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE) {
      outcome.failure += " (the system's certificates are trusted, or those in SSL_CERT_FILE)";
    }
    outcome.never_sent = code == CURLE_COULDNT_CONNECT || code == CURLE_COULDNT_RESOLVE_HOST;
    outcome.may_pass = outcome.never_sent;
    for (const CURLcode passing :
         {CURLE_OPERATION_TIMEDOUT, CURLE_PARTIAL_FILE, CURLE_GOT_NOTHING, CURLE_SEND_ERROR,
          CURLE_RECV_ERROR, CURLE_SSL_CONNECT_ERROR, CURLE_HTTP2, CURLE_HTTP2_STREAM}) {
      outcome.may_pass = outcome.may_pass || code == passing;
    }
    return outcome;
  }

 private:
  template <class T>
  void set(CURLoption option, T value) {
    curl_easy_setopt(curl_, option, value);
  }

  void set_limits() {
    set(CURLOPT_URL, hop_.url.c_str());
    set(CURLOPT_NOSIGNAL, 1L);
    set(CURLOPT_ERRORBUFFER, detail_.data());
    set(CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
    set(CURLOPT_TCP_KEEPALIVE, 1L);
    set(CURLOPT_BUFFERSIZE, 1L << 18);
    set(CURLOPT_CONNECTTIMEOUT_MS, static_cast<long>(request_.connect_timeout * 1000));
    set(CURLOPT_LOW_SPEED_LIMIT, static_cast<long>(request_.min_speed));
    set(CURLOPT_LOW_SPEED_TIME, static_cast<long>(request_.stall_seconds));
    // When a reused connection dies, libcurl silently sends the request again.
    if (!may_repeat(request_)) set(CURLOPT_FRESH_CONNECT, 1L);
  }

  void set_trust() {
    static const Trust trust = find_trust(current_environment());
    for (const CURLoption option : {CURLOPT_CAINFO, CURLOPT_PROXY_CAINFO}) {
      if (!trust.bundle.empty()) set(option, trust.bundle.c_str());
    }
    for (const CURLoption option : {CURLOPT_CAPATH, CURLOPT_PROXY_CAPATH}) {
      if (!trust.folder.empty()) set(option, trust.folder.c_str());
    }
  }

  void set_method() {
    const std::string& method = request_.method;
    if (method == "HEAD") return set(CURLOPT_NOBODY, 1L);
    if (method == "GET" || hop_.as_get) return;
    set(CURLOPT_CUSTOMREQUEST, method.c_str());
    size_ = request_.body.size();
    if (const FilePart& part = request_.file; !part.path.empty()) {
      file_ = Fd(open(part.path.c_str(), O_RDONLY | O_CLOEXEC));
      struct stat info{};
      if (!file_ || fstat(file_.get(), &info) != 0) throw_errno("read", part.path);
      size_ = part.size.value_or(info.st_size - std::min<uint64_t>(part.offset, info.st_size));
    }
    if (size_ == 0 && method == "DELETE") return;
    set(CURLOPT_UPLOAD, 1L);
    set(CURLOPT_UPLOAD_BUFFERSIZE, 1L << 19);
    set(CURLOPT_INFILESIZE_LARGE, static_cast<curl_off_t>(size_));
  }

  void add_header(const std::string& name, const std::string& value) {
    if (has_any(name + value, {"\r", "\n"})) {
      throw InputError(fmt::format("the value for the HTTP header {} has a line break", name));
    }
    headers_ = curl_slist_append(headers_, fmt::format("{}: {}", name, value).c_str());
    names_.push_back(lower(name));
  }

  void set_headers() {
    set(CURLOPT_USERAGENT, fmt::format("kernmill/{}", program_version()).c_str());
    for (const auto& [name, value] : request_.headers) {
      if (hop_.with_credentials || !is_one_of(lower(name), {"authorization", "cookie"})) {
        add_header(name, value);
      }
    }
    // Waiting for "100 Continue" costs a round trip, or a second where a server ignores it.
    // With SigV4, libcurl would sign the header that this takes away.
    if (size_ < (16 << 20) && request_.credentials.aws_region.empty()) add_header("Expect", "");
    if (request_.on_data && delivery_.offset > 0) {
      add_header("Range", fmt::format("bytes={}-", delivery_.offset));
    }
    if (hop_.with_credentials) set_credentials(request_.credentials);
    set(CURLOPT_HTTPHEADER, headers_);
  }

  void set_credentials(const Credentials& credentials) {
    for (const auto& [name, value] : credentials.headers) add_header(name, value);
    if (!credentials.bearer.empty()) add_header("Authorization", "Bearer " + credentials.bearer);
    if (credentials.user.empty()) return;
    set(CURLOPT_USERNAME, credentials.user.c_str());
    set(CURLOPT_PASSWORD, credentials.password.c_str());
    if (credentials.aws_region.empty()) return;
    set(CURLOPT_AWS_SIGV4, fmt::format("aws:amz:{}:s3", credentials.aws_region).c_str());
    if (!contains(names_, "x-amz-content-sha256")) {
      add_header("x-amz-content-sha256", "UNSIGNED-PAYLOAD");
    }
  }

  // Exceptions must not unwind through libcurl.
  template <size_t (Transfer::*kMethod)(char*, size_t), size_t kAbort>
  static size_t guarded(char* data, size_t size, size_t count, void* context) {
    auto& self = *static_cast<Transfer*>(context);
    try {
      return (self.*kMethod)(data, size * count);
    } catch (...) {
      self.thrown_ = std::current_exception();
      return kAbort;
    }
  }

  void set_callbacks() {
    set(CURLOPT_HEADERFUNCTION, &guarded<&Transfer::take_header, 0>);
    set(CURLOPT_WRITEFUNCTION, &guarded<&Transfer::take_body, 0>);
    set(CURLOPT_READFUNCTION, &guarded<&Transfer::give_body, CURL_READFUNC_ABORT>);
    set(CURLOPT_SEEKFUNCTION, &seek);
    set(CURLOPT_XFERINFOFUNCTION, &progress);
    set(CURLOPT_NOPROGRESS, 0L);
    for (const CURLoption option : {CURLOPT_HEADERDATA, CURLOPT_WRITEDATA, CURLOPT_READDATA,
                                    CURLOPT_SEEKDATA, CURLOPT_XFERINFODATA}) {
      set(option, this);
    }
  }

  static int seek(void* context, curl_off_t offset, int /*origin*/) {
    static_cast<Transfer*>(context)->sent_ = offset;
    return CURL_SEEKFUNC_OK;
  }

  static int progress(void* context, curl_off_t, curl_off_t got, curl_off_t, curl_off_t sent) {
    auto& self = *static_cast<Transfer*>(context);
    try {
      const uint64_t received = self.request_.on_data ? self.delivery_.offset : got;
      if (self.request_.on_progress && !self.request_.on_progress(sent, received)) return 1;
    } catch (...) {
      self.thrown_ = std::current_exception();
      return 1;
    }
    return interrupted();
  }

  size_t give_body(char* to, size_t room) {
    const size_t wanted = std::min<uint64_t>(room, size_ - sent_);
    const ssize_t count =
        file_ ? pread(file_.get(), to, wanted, static_cast<off_t>(request_.file.offset + sent_))
              : static_cast<ssize_t>(request_.body.copy(to, wanted, sent_));
    if (count < 0) throw_errno("read", request_.file.path);
    if (count == 0 && wanted > 0) {
      throw Error(fmt::format("{} shrank while it was sent", request_.file.path.string()));
    }
    sent_ += count;
    return count;
  }

  size_t take_header(char* data, size_t size) {
    const std::string_view line = trim({data, size});
    if (line.starts_with("HTTP/")) {
      const Strings words = split(line, " ");
      const auto status = parse_number(words.size() > 1 ? words[1] : "");
      response_ = {.status = static_cast<int>(status.value_or(0))};
    } else if (const size_t colon = line.find(':'); colon != std::string_view::npos) {
      response_.headers.emplace_back(lower(line.substr(0, colon)), trim(line.substr(colon + 1)));
    }
    return size;
  }

  // Where in the whole file this response's body starts.
  uint64_t body_start() {
    const std::string etag = response_.header("etag");
    if (!delivery_.etag.empty() && etag != delivery_.etag) {
      throw Failure(fmt::format("{} changed while it was read", hide_secrets(hop_.url)));
    }
    delivery_.etag = etag;
    if (response_.status != 206 || delivery_.offset == 0) return 0;
    const Strings range = split(response_.header("content-range"), " -/");
    const auto start = parse_number(range.size() > 1 ? range[1] : "");
    if (!start || *start > delivery_.offset) {
      throw Failure(fmt::format("{} answered with the wrong range", hide_secrets(hop_.url)));
    }
    return *start;
  }

  size_t take_body(char* data, size_t size) {
    std::string_view piece(data, size);
    if (!request_.on_data || !response_.ok()) {
      if (response_.body.size() + size > request_.max_body) {
        throw Failure(fmt::format("{} answered with more than {}", hide_secrets(hop_.url),
                                  format_size(request_.max_body)));
      }
      response_.body += piece;
      return size;
    }
    if (!position_) position_ = body_start();
    piece.remove_prefix(std::min<uint64_t>(size, delivery_.offset - *position_));
    *position_ += size;
    if (!piece.empty()) request_.on_data(piece);
    delivery_.offset += piece.size();
    return size;
  }

  CURL* curl_;
  const Request& request_;
  const Hop& hop_;
  Delivery& delivery_;
  curl_slist* headers_ = nullptr;
  Strings names_;
  Fd file_;
  uint64_t size_ = 0;
  uint64_t sent_ = 0;
  std::optional<uint64_t> position_;
  Response response_;
  std::array<char, CURL_ERROR_SIZE> detail_{};
  std::exception_ptr thrown_;
};

}  // namespace

Trust find_trust(const Environment& env, const fs::path& root) {
  const auto variable = [&](const char* name) { return env.contains(name) ? env.at(name) : ""; };
  Trust trust{.folder = variable("SSL_CERT_DIR")};
  for (const char* name : {"SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE"}) {
    // Python's requests also takes a folder there.
    const std::string path = variable(name);
    if (path.empty()) continue;
    (is_dir(path) ? trust.folder : trust.bundle) = path;
    return trust;
  }
  for (const char* path : {
           "etc/ssl/certs/ca-certificates.crt",                 // Debian, Ubuntu, Arch, NixOS
           "etc/pki/tls/certs/ca-bundle.crt",                   // Red Hat, Amazon Linux
           "etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",  // Fedora
           "etc/ssl/ca-bundle.pem",                             // SUSE
           "etc/ssl/cert.pem",
       }) {
    if (!is_file(root / path)) continue;
    trust.bundle = root / path;
    return trust;
  }
  if (trust.folder.empty() && is_dir(root / "etc/ssl/certs")) trust.folder = root / "etc/ssl/certs";
  return trust;
}

std::shared_ptr<void> new_handle() {
  static const CURLcode started = curl_global_init(CURL_GLOBAL_DEFAULT);
  CURL* curl = started == CURLE_OK ? curl_easy_init() : nullptr;
  if (curl == nullptr) throw Failure("cannot start libcurl");
  return {curl, curl_easy_cleanup};
}

bool may_repeat(const Request& request) {
  return request.retries.repeat_any_method || !is_one_of(request.method, {"POST", "PATCH"});
}

Outcome attempt(void* handle, const Request& request, const Hop& hop, Delivery& delivery) {
  return Transfer(handle, request, hop, delivery).run();
}

}  // namespace km::http
