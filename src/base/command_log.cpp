#include "base/command_log.hpp"

#include <atomic>

#include "base/console.hpp"
#include "base/url.hpp"

namespace km {
namespace {

std::atomic<bool> g_shows_commands{false};

std::string shell_word(const std::string& word) {
  if (is_word_with(word, "+,-./:=@%")) return word;
  return "'" + replace_all(replace_all(word, "'", R"('\'')"), "\n", R"('$'\n'')") + "'";
}

}  // namespace

void show_commands() { g_shows_commands = true; }

void log_command(std::string_view prefix, const Strings& argv, const PathMap& paths) {
  if (!g_shows_commands) return;
  std::string line(prefix);
  for (const std::string& word : with_real_words(argv, paths))
    line += " " + shell_word(hide_secrets(word));
  console::print(line);
}

Strings with_real_words(Strings words, const PathMap& paths) {
  for (std::string& word : words) {
    const size_t start = word.starts_with("-I") ? 2 : 0;
    if (const std::string path = word.substr(start); paths.mount_of(path) != nullptr)
      word = word.substr(0, start) + paths.to_real(path);
  }
  return words;
}

}  // namespace km
