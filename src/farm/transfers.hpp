// Drives any number of libcurl's transfers on one thread, at a cost that follows their traffic and
// not their number.
#pragma once

#include <curl/curl.h>

#include <atomic>
#include <chrono>
#include <future>
#include <map>
#include <thread>

#include "base/files.hpp"

namespace km::farm {

class Transfers {
 public:
  Transfers();
  ~Transfers();

  // Waits for its end. The handle's callbacks and `abandoned`, which is asked several times a
  // second, run on the other thread. Thread-safe.
  CURLcode perform(CURL* handle, std::function<bool()> abandoned);

 private:
  using Clock = std::chrono::steady_clock;
  struct Entry {
    std::function<bool()> abandoned;
    std::promise<CURLcode> done;
  };

  static int on_socket(CURL* handle, curl_socket_t socket, int what, void* self, void* unused);
  static int on_timer(CURLM* multi, long milliseconds, void* self);
  void loop();
  void wait_and_act(Clock::time_point until);
  void finish(CURL* handle, CURLcode code);

  Fd poller_;
  Fd bell_;
  std::unique_ptr<CURLM, CURLMcode (*)(CURLM*)> multi_;
  std::map<CURL*, Entry> active_;
  Clock::time_point timer_ = Clock::time_point::max();
  std::mutex mutex_;
  std::map<CURL*, Entry> arrived_;  // under the mutex
  std::atomic<bool> closing_{false};
  std::jthread thread_;  // last, so that it ends before what it uses
};

}  // namespace km::farm
