#include "pipeline/deadline.hpp"

#include <array>
#include <charconv>
#include <condition_variable>
#include <csignal>
#include <ctime>

#include "base/console.hpp"
#include "base/error.hpp"
#include "base/process.hpp"

namespace km {
namespace {

constexpr double kYear = 365 * 86400.0;

std::optional<double> duration_seconds(std::string_view text) {
  double total = 0;
  for (bool first = true; !text.empty(); first = false) {
    double number = 0;
    const auto [end, error] =
        std::from_chars(text.begin(), text.end(), number, std::chars_format::fixed);
    if (error != std::errc() || !(number >= 0)) return std::nullopt;
    text = trim({end, text.end()});
    if (text.empty()) return first ? std::optional(number) : std::nullopt;
    const size_t unit = std::string_view("smhd").find(text[0]);
    if (unit == std::string_view::npos) return std::nullopt;
    total += number * std::array{1, 60, 3600, 86400}[unit];
    text = trim(text.substr(1));
  }
  return total;
}

}  // namespace

double deadline_seconds(const std::string& text) {
  if (const auto time = text.starts_with('@') ? parse_number(text.substr(1)) : std::nullopt) {
    return std::clamp(static_cast<double>(*time) - static_cast<double>(std::time(nullptr)), 0.0,
                      kYear);
  }
  const auto seconds = duration_seconds(lower(trim(text)));
  if (!seconds || *seconds <= 0) {
    throw InputError(fmt::format("--deadline cannot be \"{}\"", text),
                     "write it like 90s, 45m or 5h30m, or as a Unix time after @");
  }
  return std::min(*seconds, kYear);
}

void say_out_of_time(size_t ran, std::optional<size_t> left) {
  console::error(
      left ? fmt::format("stopped for the deadline: {} ran, {} left", count_of(ran, "step"), *left)
           : "stopped for the deadline before the first step",
      ran > 0 ? "finished steps are kept: run again to go on"
              : "a step that is cut short starts anew: if this happens again, allow more time");
}

Value deadline_json(bool reached, std::optional<size_t> left) {
  return Value::table().set("reached", reached).set("steps_left", left ? Value(*left) : Value());
}

Alarm::Alarm(std::optional<std::chrono::steady_clock::time_point> time) {
  if (!time) return;
  thread_ = std::jthread([this, time](const std::stop_token& stop) {
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any never;
    never.wait_until(lock, stop, *time, [] { return false; });
    if (stop.stop_requested() || interrupted() != 0) return;
    rang_ = true;
    std::raise(SIGTERM);
  });
}

}  // namespace km
