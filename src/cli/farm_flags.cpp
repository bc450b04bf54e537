#include "cli/farm_flags.hpp"

#include "farm/settings.hpp"

namespace km::cli {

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
  return words;
}

}  // namespace km::cli
