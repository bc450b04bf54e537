// A farm's settings. They live in the environment, where flags put them too, so that every process
// of a build has them.
#pragma once

#include <chrono>
#include <set>
#include <span>

#include "base/http.hpp"
#include "base/process.hpp"

namespace km::farm {

struct Setting {
  const char* flag;
  const char* variable;
  const char* value;  // its name in the help
  const char* help;
  bool repeats = false;
};

std::span<const Setting> all_settings();
// In place of what the variable held.
void set_by_flag(const Setting& setting, const Strings& values);

struct Settings {
  std::string address;  // "grpcs://host:443"
  std::string instance;
  http::Headers headers;  // each is taken for a credential
  std::set<std::pair<std::string, std::string>> platform;
  // Absolute paths of PEM files, or empty.
  std::string authority;
  std::string certificate;
  std::string key;
  size_t jobs = 1024;
  std::chrono::seconds patience{15};

  bool encrypted() const { return address.starts_with("grpcs:"); }
  // As libcurl takes it.
  std::string url() const { return "http" + address.substr(4); }
  // For text from the server, which may quote them.
  std::string without_credentials(std::string text) const;
};

// Nothing if no farm is set. Reaches no server. Throws InputError.
std::optional<Settings> read_settings(const Environment& env = current_environment());
// So that a process in another folder finds the same files.
void export_paths(const Settings& settings);

}  // namespace km::farm
