// `--deadline`.
#pragma once

#include <atomic>
#include <chrono>
#include <optional>
#include <string>
#include <thread>

#include "formats/document.hpp"

namespace km {

// "90", "45s", "5h30m" or "1.5h", or a Unix time after `@`. Returns the seconds from now. Throws
// InputError.
double deadline_seconds(const std::string& text);

// `left` counts steps, and is unknown before there is a graph.
void say_out_of_time(size_t ran, std::optional<size_t> left);
Value deadline_json(bool reached, std::optional<size_t> left);

// Interrupts the process at a given time, as SIGTERM does, so that whatever it is at stops as it
// would for Ctrl-C.
class Alarm {
 public:
  explicit Alarm(std::optional<std::chrono::steady_clock::time_point> time);
  bool rang() const { return rang_; }

 private:
  std::atomic<bool> rang_{false};
  std::jthread thread_;
};

}  // namespace km
