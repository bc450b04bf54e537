#include "farm/settings.hpp"

#include <array>

namespace km::farm {
namespace {

constexpr Setting kAddress{"--remote", "KERNMILL_REMOTE", "URL",
                           "Compile on a farm: grpc://HOST:PORT, grpcs://HOST:PORT or none"};
constexpr Setting kInstance{"--remote-instance", "KERNMILL_REMOTE_INSTANCE", "NAME",
                            "The farm's instance name"};
constexpr Setting kHeaders{"--remote-header", "KERNMILL_REMOTE_HEADERS", "NAME=VALUE",
                           "Send this with each call, like an API key", true};
constexpr Setting kPlatform{"--remote-property", "KERNMILL_REMOTE_PROPERTIES", "NAME=VALUE",
                            "A platform property, which chooses the workers", true};
constexpr Setting kAuthority{"--remote-ca", "KERNMILL_REMOTE_CA", "FILE",
                             "Trust these certificates, and not the system's"};
constexpr Setting kCertificate{"--remote-cert", "KERNMILL_REMOTE_CERT", "FILE",
                               "The client's certificate"};
constexpr Setting kKey{"--remote-key", "KERNMILL_REMOTE_KEY", "FILE",
                       "Its key, if that is a file of its own"};
constexpr Setting kJobs{"--remote-jobs", "KERNMILL_REMOTE_JOBS", "N",
                        "Steps on the farm at a time (default: 1024)"};
constexpr Setting kPatience{"--remote-patience", "KERNMILL_REMOTE_PATIENCE", "SECONDS",
                            "Until an idle core here races the farm's queue (default: 15)"};

class SettingReader {
 public:
  explicit SettingReader(const Environment& env) : env_(env) {}

  std::string text(const Setting& setting) const { return std::string(trim(raw(setting))); }

  // The value is not shown: it may be a credential in the wrong place.
  [[noreturn]] static void refuse(const Setting& setting, std::string_view fault,
                                  const std::string& hint) {
    throw InputError(fmt::format("{} or {} {}", setting.flag, setting.variable, fault), hint);
  }

  std::string address() const {
    const std::string given = text(kAddress);
    const std::string url = "http" + lower(given.substr(std::min<size_t>(4, given.size())));
    const std::string origin = lower(given).starts_with("grpc") ? http::origin(url) : "";
    if (has(given, "@"))
      refuse(kAddress, "holds a user or a password", "pass credentials with --remote-header");
    if (origin.empty() || !has(url, "://") || split(url, "/").size() != 2 ||
        has_any(url, {"?", "#"})) {
      refuse(kAddress, "is no farm's address",
             "write grpc://HOST:PORT or grpcs://HOST:PORT; an instance goes in --remote-instance");
    }
    return "grpc" + origin.substr(4);
  }

  // One to a line, or else divided by commas.
  http::Headers pairs(const Setting& setting, const char* signs) const {
    http::Headers all;
    for (const std::string& item : split(raw(setting), has(raw(setting), "\n") ? "\r\n" : ",")) {
      if (trim(item).empty()) continue;
      const size_t sign = item.find_first_of(signs);
      if (sign == std::string::npos || trim(item.substr(0, sign)).empty())
        refuse(setting, "has an item that is not NAME=VALUE", "divide items by commas or lines");
      all.emplace_back(trim(item.substr(0, sign)), trim(item.substr(sign + 1)));
    }
    return all;
  }

  http::Headers headers() const {
    http::Headers all = pairs(kHeaders, "=:");
    for (auto& [name, value] : all) {
      name = lower(name);
      if (!std::ranges::all_of(name,
                               [](char c) { return is_word_char(c) || has("-.", {&c, 1}); }) ||
          !std::ranges::all_of(value, [](char c) { return c >= ' ' && c <= '~'; })) {
        refuse(kHeaders, "has a character that gRPC does not allow",
               "write it like x-api-key=KEY, in printable ASCII");
      }
    }
    return all;
  }

  std::string file(const Setting& setting) const {
    const std::string path = text(setting);
    if (path.empty()) return {};
    if (path.starts_with("-----")) refuse(setting, "holds PEM text", "name a file that holds it");
    if (!has(try_read_file(path).value_or(""), "-----BEGIN "))
      refuse(setting, fmt::format("names {}, which is no readable PEM file", path),
             "check the path");
    return fs::absolute(path);
  }

  uint64_t number(const Setting& setting, uint64_t usual, uint64_t least, uint64_t most) const {
    const auto value = text(setting).empty() ? usual : parse_number(text(setting));
    if (!value || *value < least || *value > most) {
      refuse(setting, fmt::format("cannot be \"{}\"", text(setting)),
             fmt::format("set a number from {} to {}", least, most));
    }
    return *value;
  }

 private:
  std::string raw(const Setting& setting) const {
    return env_.contains(setting.variable) ? env_.at(setting.variable) : "";
  }

  const Environment& env_;
};

void require_encryption_where_needed(const Settings& settings) {
  if (settings.encrypted()) return;
  if (!(settings.authority + settings.certificate).empty())
    throw InputError(fmt::format("{} takes no certificates", settings.address), "use grpcs://");
  if (settings.headers.empty() || http::is_loopback(settings.url())) return;
  throw InputError(
      fmt::format("the farm's credentials would go to {} unencrypted", http::host(settings.url())),
      "use grpcs://, reach the farm through a tunnel on localhost, or give no headers");
}

}  // namespace

std::span<const Setting> all_settings() {
  static constexpr std::array kAll{kAddress,     kInstance, kHeaders, kPlatform, kAuthority,
                                   kCertificate, kKey,      kJobs,    kPatience};
  return kAll;
}

void set_by_flag(const Setting& setting, const Strings& values) {
  // Otherwise the next word, which is the key, would be taken for a path and printed.
  for (const std::string& value : values) {
    const Strings words = split(lower(value), "=: ");
    if (setting.flag == std::string_view(kHeaders.flag) &&
        (value.ends_with(':') || (words.size() == 2 && is_one_of(words[1], {"bearer", "basic"}))))
      throw InputError("--remote-header ends before its key", "put quotes around NAME=VALUE");
  }
  setenv(setting.variable, (setting.repeats ? join(values, "\n") + "\n" : values.back()).c_str(),
         1);
}

std::string Settings::without_credentials(std::string text) const {
  constexpr size_t kShortestSecret = 4;
  for (const auto& [name, value] : headers) {
    for (const std::string& word : split(value, " ")) {
      if (word.size() >= kShortestSecret) text = replace_all(text, word, "***");
    }
  }
  return text;
}

std::optional<Settings> read_settings(const Environment& env) {
  const SettingReader reader(env);
  if (is_one_of(reader.text(kAddress), {"", "none"})) return std::nullopt;
  const http::Headers platform = reader.pairs(kPlatform, "=");
  Settings settings{.address = reader.address(),
                    .instance = reader.text(kInstance),
                    .headers = reader.headers(),
                    .platform = {platform.begin(), platform.end()},
                    .authority = reader.file(kAuthority),
                    .certificate = reader.file(kCertificate),
                    .key = reader.file(kKey)};
  settings.jobs = reader.number(kJobs, settings.jobs, 1, 4096);
  settings.patience =
      std::chrono::seconds(reader.number(kPatience, settings.patience.count(), 0, 1'000'000));
  if (settings.certificate.empty() && !settings.key.empty())
    SettingReader::refuse(kKey, "has no certificate", "add --remote-cert");
  require_encryption_where_needed(settings);
  return settings;
}

void export_paths(const Settings& settings) {
  set_by_flag(kAuthority, {settings.authority});
  set_by_flag(kCertificate, {settings.certificate});
  set_by_flag(kKey, {settings.key});
}

}  // namespace km::farm
