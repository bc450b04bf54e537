// A message follows a zero byte and its length in four. The status comes in the headers or in the
// trailers, which libcurl passes on alike.
#include "farm/grpc.hpp"

#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>

#include "base/embedded.hpp"
#include "base/hash.hpp"
#include "base/http_attempt.hpp"
#include "base/utf8.hpp"
#include "farm/transfers.hpp"

namespace km::farm {
namespace {

using Fault = RpcError::Fault;

constexpr size_t kPrefix = 5;
constexpr size_t kLargestMessage = size_t{64} << 20;

RpcError status_error(uint64_t number, const std::string& message, const Settings& settings) {
  static const Strings kNames = split(
      "OK CANCELLED UNKNOWN INVALID_ARGUMENT DEADLINE_EXCEEDED NOT_FOUND ALREADY_EXISTS "
      "PERMISSION_DENIED RESOURCE_EXHAUSTED FAILED_PRECONDITION ABORTED OUT_OF_RANGE UNIMPLEMENTED "
      "INTERNAL UNAVAILABLE DATA_LOSS UNAUTHENTICATED",
      " ");
  if (number >= kNames.size()) number = static_cast<uint64_t>(Code::unknown);
  std::string text(cut_utf8(settings.without_credentials(message), 300));
  std::ranges::replace_if(text, [](char c) { return c >= 0 && c < ' '; }, ' ');
  return {static_cast<Code>(number),
          fmt::format("it answers {}{}{}", kNames[number], text.empty() ? "" : ": ", text)};
}

// gRPC may leave out the padding.
std::string from_base64(std::string_view text) {
  constexpr std::string_view kDigits =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::string bytes;
  size_t bits = 0;
  unsigned count = 0;
  for (const char digit : text.substr(0, text.find_first_not_of(kDigits))) {
    bits = bits << 6 | kDigits.find(digit);
    if ((count += 6) >= 8) bytes += static_cast<char>(bits >> (count -= 8));
  }
  return bytes;
}

// From the google.rpc.RetryInfo among a status's details.
double asked_wait(const Message& status) {
  for (const Message& detail : status.messages(3)) {
    if (!detail.text(1).ends_with("/google.rpc.RetryInfo")) continue;
    const Message delay = detail.message(2).message(1);
    return static_cast<double>(delay.number(1)) + static_cast<double>(delay.number(2)) / 1e9;
  }
  return 0;
}

// As gRPC reads the answer of a proxy, or of a server of something else.
RpcError http_error(long status) {
  const bool busy = contains(std::vector<long>{429, 502, 503, 504}, status);
  const Code code = status == 401   ? Code::unauthenticated
                    : status == 403 ? Code::permission_denied
                    : busy          ? Code::unavailable
                                    : Code::unimplemented;
  return {code, fmt::format("it answers with HTTP status {}, and no gRPC", status)};
}

}  // namespace

bool RpcError::may_pass() const {
  return contains(
      std::vector{Code::cancelled, Code::unknown, Code::deadline_exceeded, Code::resource_exhausted,
                  Code::aborted, Code::internal, Code::unavailable},
      code);
}

void Body::add(const std::string& start, int file, uint64_t offset, uint64_t size) {
  std::string framed(1, '\0');
  for (int shift = 24; shift >= 0; shift -= 8)
    framed += static_cast<char>((start.size() + size) >> shift);
  parts_[size_] = {framed + start, file, offset, size};
  size_ += kPrefix + start.size() + size;
}

size_t Body::read(uint64_t at, char* to, size_t room) const {
  if (at >= size_) return 0;
  const auto& [begin, part] = *std::prev(parts_.upper_bound(at));
  if (at - begin < part.start.size()) return part.start.copy(to, room, at - begin);
  const uint64_t done = at - begin - part.start.size();
  const ssize_t count = pread(part.file, to, std::min<uint64_t>(room, part.size - done),
                              static_cast<off_t>(part.offset + done));
  if (count <= 0) throw Error("a file shrank while it was sent");
  return count;
}

class Channel::Exchange {
 public:
  Exchange(Channel& channel, const Call& call) : channel_(channel), call_(call) {
    if (!curl_) throw Error("cannot start libcurl");
    set_connection();
    set_trust();
    set_request();
  }

  void run() {
    const CURLcode code = channel_.transfers_->perform(curl_.get(), [this] {
      silent_ = Clock::now() - heard_ > call_.longest_silence && !(call_.waits && position_ > 0);
      return silent_ || call_.stop();
    });
    if (thrown_) std::rethrow_exception(thrown_);
    // Even if the transfer failed: a server may answer, and hang up on the rest of an upload.
    if (const auto status = parse_number(answer_["grpc-status"])) {
      if (*status == 0) return;
      RpcError error =
          status_error(*status, http::percent_decode(answer_["grpc-message"]), channel_.settings_);
      error.asked_wait = asked_wait(Message(from_base64(answer_["grpc-status-details-bin"])));
      throw error;  // NOLINT(misc-throw-by-value-catch-by-reference)
    }
    if (code == CURLE_ABORTED_BY_CALLBACK && !silent_) throw Interrupted();
    throw failure(code);
  }

 private:
  using Clock = std::chrono::steady_clock;

  RpcError failure(CURLcode code) const {
    long status = 0;
    curl_easy_getinfo(curl_.get(), CURLINFO_RESPONSE_CODE, &status);
    if (status > 200 || (status == 200 && !is_grpc())) return http_error(status);
    if (silent_) return {Code::unavailable, "it does not answer", Fault::silence};
    if (code == CURLE_OK) return {Code::unavailable, "its answer was cut short", Fault::broken};
    const bool absent = contains(std::vector{CURLE_COULDNT_CONNECT, CURLE_COULDNT_RESOLVE_HOST,
                                             CURLE_PEER_FAILED_VERIFICATION, CURLE_SSL_CERTPROBLEM},
                                 code);
    return {Code::unavailable, detail_[0] != '\0' ? detail_.data() : curl_easy_strerror(code),
            absent ? Fault::no_server : Fault::broken};
  }

  bool is_grpc() const {
    const auto type = answer_.find("content-type");
    return type != answer_.end() && type->second.starts_with("application/grpc");
  }

  template <class T>
  void set(CURLoption option, T value) {
    curl_easy_setopt(curl_.get(), option, value);
  }

  void set_connection() {
    set(CURLOPT_URL, fmt::format("{}/{}", channel_.settings_.url(), call_.method).c_str());
    set(CURLOPT_HTTP_VERSION, long{CURL_HTTP_VERSION_2_PRIOR_KNOWLEDGE});
    set(CURLOPT_NOSIGNAL, 1L);
    set(CURLOPT_ERRORBUFFER, detail_.data());
    set(CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
    set(CURLOPT_TCP_KEEPALIVE, 1L);
    // Or each compiler that starts meanwhile would keep the connection open.
    set(
        CURLOPT_OPENSOCKETFUNCTION, +[](void*, curlsocktype, curl_sockaddr* to) {
          return socket(to->family, to->socktype | SOCK_CLOEXEC, to->protocol);
        });
    if (channel_.settings_.encrypted()) return;
    // A proxy would not speak HTTP/2 in clear text, and would see what was meant for loopback.
    set(CURLOPT_PROXY, "");
    // Before 8.0, libcurl breaks such a connection when it uses it again.
    if (curl_version_info(CURLVERSION_NOW)->version_num < 0x080000) set(CURLOPT_FORBID_REUSE, 1L);
  }

  void set_trust() {
    static const http::Trust kUsual = http::find_trust(current_environment());
    const Settings& settings = channel_.settings_;
    const bool own = !settings.authority.empty();
    if (own) set(CURLOPT_CAPATH, nullptr);
    for (const auto& [option, path] :
         {std::pair{CURLOPT_CAINFO, own ? settings.authority : kUsual.bundle},
          {CURLOPT_CAPATH, own ? "" : kUsual.folder},
          {CURLOPT_PROXY_CAINFO, kUsual.bundle},
          {CURLOPT_SSLCERT, settings.certificate},
          {CURLOPT_SSLKEY, settings.key}}) {
      if (!path.empty()) set(option, path.c_str());
    }
    // With a folder of certificates too, libcurl reads the bundle anew for each connection.
    if (kUsual.folder.empty() && !kUsual.bundle.empty()) set(CURLOPT_CAPATH, nullptr);
    set(CURLOPT_KEYPASSWD, "");  // OpenSSL would ask at the terminal
  }

  void set_request() {
    for (const std::string& header : channel_.headers_)
      headers_.reset(curl_slist_append(headers_.release(), header.c_str()));
    set(CURLOPT_HTTPHEADER, headers_.get());
    set(CURLOPT_POST, 1L);
    set(CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(call_.body.size()));
    set(CURLOPT_HEADERFUNCTION, &guarded<&Exchange::take_header, 0>);
    set(CURLOPT_WRITEFUNCTION, &guarded<&Exchange::take_body, 0>);
    set(CURLOPT_READFUNCTION, &guarded<&Exchange::give_body, CURL_READFUNC_ABORT>);
    set(
        CURLOPT_SEEKFUNCTION, +[](void* self, curl_off_t offset, int) {
          static_cast<Exchange*>(self)->position_ = offset;
          return CURL_SEEKFUNC_OK;
        });
    for (const CURLoption option :
         {CURLOPT_HEADERDATA, CURLOPT_WRITEDATA, CURLOPT_READDATA, CURLOPT_SEEKDATA})
      set(option, this);
  }

  // Exceptions must not unwind through libcurl.
  template <size_t (Exchange::*kMethod)(char*, size_t), size_t kAbort>
  static size_t guarded(char* data, size_t size, size_t count, void* context) {
    auto& self = *static_cast<Exchange*>(context);
    self.heard_ = Clock::now();
    try {
      return (self.*kMethod)(data, size * count);
    } catch (...) {
      self.thrown_ = std::current_exception();
      return kAbort;
    }
  }

  size_t give_body(char* to, size_t room) {
    const size_t count = call_.body.read(position_, to, room);
    position_ += count;
    channel_.sent_ += count;
    return count;
  }

  size_t take_header(char* data, size_t size) {
    const std::string_view line(data, size);
    if (const size_t colon = line.find(':'); colon != std::string_view::npos)
      answer_[lower(line.substr(0, colon))] = trim(line.substr(colon + 1));
    return size;
  }

  size_t take_body(char* data, size_t size) {
    if (!is_grpc()) return 0;
    channel_.received_ += size;
    pending_.append(data, size);
    while (pending_.size() >= kPrefix) {
      size_t length = 0;
      for (size_t i = 1; i < kPrefix; ++i) length = length << 8 | static_cast<uint8_t>(pending_[i]);
      if (pending_[0] != 0 || length > kLargestMessage)
        throw RpcError(Code::internal, "it sends a compressed or oversized message");
      if (pending_.size() < kPrefix + length) break;
      call_.on_message(std::string_view(pending_).substr(kPrefix, length));
      pending_.erase(0, kPrefix + length);
    }
    return size;
  }

  Channel& channel_;
  const Call& call_;
  std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers_{nullptr, curl_slist_free_all};
  std::array<char, CURL_ERROR_SIZE> detail_{};
  std::unique_ptr<CURL, void (*)(CURL*)> curl_{curl_easy_init(), curl_easy_cleanup};
  uint64_t position_ = 0;
  std::map<std::string, std::string> answer_;
  std::string pending_;
  Clock::time_point heard_ = Clock::now();
  bool silent_ = false;
  std::exception_ptr thrown_;
};

Channel::Channel(const Settings& settings)
    : settings_(settings), transfers_(std::make_unique<Transfers>()) {
  if ((curl_version_info(CURLVERSION_NOW)->features & CURL_VERSION_HTTP2) == 0)
    throw Error("this libcurl has no HTTP/2, which a farm needs", "use kernmill's release binary");
  // A RequestMetadata, by which farms group a build's actions.
  const Encoder tool = Encoder().text(1, "kernmill").text(2, program_version());
  const std::string metadata = to_base64(Encoder().item(1, tool).text(3, random_uuid()));
  headers_ = {"content-type: application/grpc", "te: trailers",
              "expect:", fmt::format("user-agent: kernmill/{}", program_version()),
              "build.bazel.remote.execution.v2.requestmetadata-bin: " + metadata};
  for (const auto& [name, value] : settings.headers)
    headers_.push_back(fmt::format("{}: {}", name, value));
}

Channel::~Channel() = default;

void Channel::call(const Call& call) {
  if (call.stop()) throw Interrupted();
  Exchange(*this, call).run();
}

void Channel::require_ok(const Message& status) const {
  if (status.number(1) == 0) return;
  RpcError error = status_error(status.number(1), std::string(status.text(2)), settings_);
  error.asked_wait = asked_wait(status);
  throw error;  // NOLINT(misc-throw-by-value-catch-by-reference)
}

std::string random_uuid() {
  const std::string hex = random_name() + random_name();
  return fmt::format("{}-{}-4{}-8{}-{}", hex.substr(0, 8), hex.substr(8, 4), hex.substr(13, 3),
                     hex.substr(17, 3), hex.substr(20));
}

}  // namespace km::farm
