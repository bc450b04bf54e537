#include "formats/lockfile.hpp"

#include "base/error.hpp"

namespace km {
namespace {

constexpr int kFormatVersion = 1;
constexpr const char* kRestore =
    "restore the file from version control, or delete it and run `kernmill lock`";

// These words become command arguments and folder names.
std::string plain_word(const Value& value) {
  std::string text = value.string();
  if (!is_word_with(text, ".+-!") || !is_word_char(text[0])) {
    value.fail(fmt::format("cannot be \"{}\"", text), kRestore);
  }
  return text;
}

Package parse_package(const Value& entry) {
  entry.allow_only({"name", "version", "build", "sha256"});
  Package package{plain_word(entry.find("name")), plain_word(entry.find("version")),
                  plain_word(entry.find("build")), entry.find("sha256").string()};
  if (package.sha256.size() != 64 || !is_hex(package.sha256)) {
    entry.find("sha256").fail("is not 64 hex digits", kRestore);
  }
  return package;
}

}  // namespace

Lock parse_lock(const Value& document) {
  const Value version = document.find("version");
  if (!version) version.fail("is missing", kRestore);
  if (version.integer() != kFormatVersion) {
    version.fail(
        fmt::format("is {}, but this kernmill reads format {}", version.integer(), kFormatVersion),
        "upgrade kernmill");
  }
  document.allow_only({"version", "toolchain"});
  Lock lock;
  const Value toolchains = document.find("toolchain");
  for (const Value& entry : toolchains.items()) {
    entry.allow_only({"name", "source", "packages"});
    Pin pin{entry.find("source").choice({"conda", "pypi", "archive"})};
    const Value packages = entry.find("packages");
    for (const Value& package : packages.items()) pin.packages.push_back(parse_package(package));
    if (pin.packages.empty()) packages.fail("is empty", kRestore);
    if (!lock.emplace(plain_word(entry.find("name")), pin).second) {
      entry.find("name").fail("is there twice", kRestore);
    }
  }
  return lock;
}

Lock read_lock(const fs::path& path) {
  return fs::exists(path) ? parse_lock(read_toml(path)) : Lock{};
}

std::string format_lock(const Lock& lock) {
  std::string text = fmt::format(
      "# Written by kernmill. Commit it; `kernmill lock --update` moves the pins.\nversion = {}\n",
      kFormatVersion);
  for (const auto& [name, pin] : lock) {
    text += fmt::format("\n[[toolchain]]\nname = \"{}\"\nsource = \"{}\"\npackages = [\n", name,
                        pin.source);
    for (const Package& package : pin.packages) {
      text += fmt::format(R"(  {{ name = "{}", version = "{}", build = "{}", sha256 = "{}" }},)",
                          package.name, package.version, package.build, package.sha256);
      text += "\n";
    }
    text += "]\n";
  }
  return text;
}

}  // namespace km
