#include "cli/farm_flags.hpp"

#include "base/error.hpp"
#include "farm/settings.hpp"

namespace km::cli {
namespace {

// Also if it is misspelt.
bool is_header_flag(const std::string& word) { return word.starts_with("--remote-h"); }

}  // namespace

void add_farm_flags(Subcommand command) {
  for (const farm::Setting& setting : farm::all_settings()) {
    command
        .list(
            setting.flag, [&setting](const Strings& values) { farm::set_by_flag(setting, values); },
            setting.help)
        .value_name(setting.value);
  }
}

Strings take_farm_flags(Strings words) {
  const auto settings = farm::all_settings();
  std::map<std::string, Strings> given;
  while (words.size() > 1) {
    const std::string flag = words[0].substr(0, words[0].find('='));
    const auto setting = std::ranges::find(settings, flag, &farm::Setting::flag);
    if (setting == settings.end()) break;
    const bool joined = flag != words[0];
    given[flag].push_back(joined ? words[0].substr(flag.size() + 1) : words[1]);
    farm::set_by_flag(*setting, given[flag]);
    words.erase(words.begin(), words.begin() + (joined ? 1 : 2));
  }
  if (words.size() > 1 && words[0] == "--") words.erase(words.begin());
  // The compiler would print it, and our log keep it.
  if (std::ranges::any_of(words, is_header_flag) && !words[0].starts_with('-'))
    throw InputError("--remote-header is no flag of the compiler", "put it right after `cc`");
  return words;
}

std::string without_header_values(std::string message, const Strings& args) {
  for (size_t i = 0; i < args.size(); ++i) {
    if (!is_header_flag(args[i])) continue;
    const size_t sign = args[i].find('=');
    const std::string header = sign != std::string::npos ? args[i].substr(sign + 1)
                               : i + 1 < args.size()     ? args[i + 1]
                                                         : "";
    message = farm::Settings{.headers = {{"", header}}}.without_credentials(std::move(message));
  }
  return message;
}

}  // namespace km::cli
