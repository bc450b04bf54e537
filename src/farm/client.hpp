// Calls to a farm, with retries, and the one place that decides that it is out of reach.
//
// A failed call proves little, since a thousand streams can break at once on a farm that is well.
// So after a call's last try, or a long quiet, it asks for the capabilities. Only if that fails too
// is the farm left alone for a while, and every call ended.
#pragma once

#include <condition_variable>
#include <mutex>
#include <thread>

#include "farm/grpc.hpp"

namespace km::farm {

// Of the API's own services.
std::string method(std::string_view service_and_name);

struct Capabilities {
  uint64_t batch_bytes = uint64_t{2} << 20;  // well below gRPC's usual limit
  bool output_paths = true;                  // since version 2.1
};

// Thread-safe.
class Client {
 public:
  // While `outage_file` is young, it tells other processes not to wait for a silent farm either.
  Client(Settings settings, fs::path outage_file);
  ~Client();

  // Throws an Error if the address or a credential is wrong. A farm that is only busy is left
  // alone.
  void connect();
  // For a process that must not fail: the farm is left alone whatever is wrong.
  void connect_or_go_without();
  bool is_reachable() const;
  // Throws an Error that says why not.
  void require_reachable() const;

  // One try. It also ends on a signal, and once the farm is out of reach.
  void call(Call call);
  // Waits before try number `tries + 1`, or throws `error` if there is to be none.
  void prepare_retry(const RpcError& error, unsigned tries, const Stop& stop);
  void wait(const RpcError& error, unsigned tries, const Stop& stop) const;
  void retry(const Stop& stop, const std::function<void()>& attempt);
  // With retries, for a call that has one answer.
  std::string ask(const std::string& method, const Body& request, const Stop& stop);

  // Begins a request, whose first field is mostly the instance.
  Encoder request() const { return Encoder().text(1, settings_.instance); }
  const Settings& settings() const { return settings_; }
  const Capabilities& capabilities() const { return capabilities_; }
  Channel& channel() { return channel_; }
  const Channel& channel() const { return channel_; }

 private:
  using Clock = std::chrono::steady_clock;

  std::string greet(const char* service_and_name, const Encoder& question,
                    std::chrono::seconds patience);
  void watch();
  void shake_hands();
  void check_health(std::chrono::seconds patience);
  void leave_alone(const std::string& cause, bool for_good);

  Settings settings_;
  fs::path outage_file_;
  Channel channel_;
  Capabilities capabilities_;
  std::atomic<Clock::time_point> resume_at_{};
  std::mutex checking_;
  Clock::time_point checked_;  // under `checking_`
  mutable std::mutex mutex_;
  std::string outage_;  // its cause; under the mutex
  std::atomic<bool> closing_{false};
  std::condition_variable closed_;
  std::jthread watcher_;  // last, so that it ends before what it uses
};

}  // namespace km::farm
