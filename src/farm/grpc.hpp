// gRPC calls, each made once. No call of the API streams both ways, so each is one POST over
// HTTP/2 whose length is known.
#pragma once

#include <atomic>

#include "farm/proto.hpp"
#include "farm/settings.hpp"

namespace km::farm {

enum class Code : uint8_t {
  ok = 0,
  cancelled = 1,
  unknown = 2,
  deadline_exceeded = 4,
  not_found = 5,
  already_exists = 6,
  permission_denied = 7,
  resource_exhausted = 8,
  failed_precondition = 9,
  aborted = 10,
  unimplemented = 12,
  internal = 13,
  unavailable = 14,
  unauthenticated = 16,
};

class RpcError : public Error {
 public:
  // How far a call got that the server's gRPC gave no status for.
  enum class Fault : uint8_t { none, no_server, silence, broken };

  RpcError(Code status, const std::string& message, Fault how = Fault::none)
      : Error(message), code(status), fault(how) {}

  bool is_refusal() const {
    return code == Code::unauthenticated || code == Code::permission_denied;
  }
  bool may_pass() const;

  Code code;
  Fault fault;
  double asked_wait = 0;  // seconds
};

// The messages of a request. Those from a file are read only as they are sent.
class Body {
 public:
  Body() = default;
  Body(const Encoder& message) { add(message); }  // NOLINT(google-explicit-constructor)

  // The message ends with `size` bytes of `file`, which must stay open.
  void add(const std::string& start, int file = -1, uint64_t offset = 0, uint64_t size = 0);
  uint64_t size() const { return size_; }
  // Returns how many bytes it gave.
  size_t read(uint64_t at, char* to, size_t room) const;

 private:
  struct Part {
    std::string start;
    int file;
    uint64_t offset;
    uint64_t size;
  };
  std::map<uint64_t, Part> parts_;  // by where they begin
  uint64_t size_ = 0;
};

using Stop = std::function<bool()>;

inline constexpr std::chrono::seconds kLongestSilence{20};

struct Call {
  std::string method;  // "package.Service/Method"
  Body body;
  // Runs on another thread. What it throws ends the call, and passes through.
  Sink on_message;
  // Asked on another thread. Once it is true the call throws Interrupted.
  Stop stop;
  std::chrono::milliseconds longest_silence = kLongestSilence;
  bool waits = false;  // so it may be silent for ever, once connected
};

std::string random_uuid();

class Transfers;

// Thread-safe.
class Channel {
 public:
  explicit Channel(const Settings& settings);
  ~Channel();

  // Throws an RpcError unless its status is OK.
  void call(const Call& call);
  // The same for a google.rpc.Status in a message.
  void require_ok(const Message& status) const;

  uint64_t sent() const { return sent_; }
  uint64_t received() const { return received_; }

 private:
  class Exchange;
  const Settings& settings_;
  Strings headers_;
  std::atomic<uint64_t> sent_{0};
  std::atomic<uint64_t> received_{0};
  std::unique_ptr<Transfers> transfers_;
};

}  // namespace km::farm
