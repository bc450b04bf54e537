#include "base/console.hpp"

#include <sys/ioctl.h>
#include <unistd.h>

#include <cstdio>
#include <mutex>

#include "base/process.hpp"
#include "base/utf8.hpp"

namespace km::console {
namespace {

std::mutex g_mutex;
Strings g_status;

// Erases the status lines, writes `message` and draws `rows` as the new ones.
void redraw(std::string_view message, const Strings& rows) {
  std::string out = g_status.empty() ? "" : fmt::format("\x1b[{}F\x1b[J", g_status.size());
  out += message;
  winsize size{};
  ioctl(STDERR_FILENO, TIOCGWINSZ, &size);
  for (const std::string& row : rows) {
    // A wrapped row would spoil the count of lines to erase.
    out.append(cut_utf8(row, size.ws_col > 1 ? size.ws_col - 1 : 79)).append("\n");
  }
  g_status = rows;
  std::fwrite(out.data(), 1, out.size(), stderr);
}

std::string labelled(std::string_view label, int colour, std::string_view text) {
  if (!is_terminal() || !get_env("NO_COLOR").empty()) return fmt::format("{}: {}\n", label, text);
  return fmt::format("\x1b[1;{}m{}:\x1b[0m {}\n", colour, label, text);
}

}  // namespace

bool is_terminal() {
  static const bool terminal = isatty(STDERR_FILENO) != 0 && get_env("TERM") != "dumb";
  return terminal;
}

void print(std::string_view text) {
  const std::lock_guard lock(g_mutex);
  redraw(fmt::format("{}{}", text, text.ends_with('\n') ? "" : "\n"), g_status);
}

void warning(std::string_view message) { print(labelled("warning", 33, message)); }

void error(std::string_view message, std::string_view hint) {
  print(labelled("error", 31, trim(message)) + (hint.empty() ? "" : labelled("hint", 36, hint)));
}

void status(const Strings& rows) {
  if (!is_terminal()) return;
  const std::lock_guard lock(g_mutex);
  if (rows != g_status) redraw({}, rows);
}

}  // namespace km::console
