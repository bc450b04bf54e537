#pragma once

#include <chrono>
#include <functional>
#include <mutex>
#include <string>

namespace km {

// Keeps a failing server from costing a timeout for every step. After a few failures in a row it
// is left alone for a while, and for twice as long each time that it fails again. Thread-safe.
class Breaker {
 public:
  // `on_pause` is told the cause, the first time.
  explicit Breaker(std::function<void(const std::string&)> on_pause)
      : on_pause_(std::move(on_pause)) {}

  // Makes the request, and once more if it throws. False if it failed or was not made.
  bool attempt(const std::function<void()>& request);
  // Ends a pause, unless the server has refused us.
  void resume();

  size_t errors() const;
  std::string last_error() const;

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr std::chrono::seconds kFirstPause{30};

  bool paused() const;
  void failed(const std::string& cause, bool refused);

  std::function<void(const std::string&)> on_pause_;
  mutable std::mutex mutex_;
  Clock::time_point resume_at_;
  std::chrono::seconds next_pause_ = kFirstPause;
  bool refused_ = false;
  size_t in_a_row_ = 0;
  size_t errors_ = 0;
  std::string last_error_;
};

}  // namespace km
