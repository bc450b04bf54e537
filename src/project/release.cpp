#include "project/release.hpp"

#include <chrono>
#include <ctime>

#include "base/archive.hpp"
#include "base/console.hpp"
#include "base/error.hpp"
#include "base/process.hpp"
#include "base/utf8.hpp"
#include "project/checkout.hpp"
#include "project/version_rules.hpp"
#include "pypack/core_metadata.hpp"
#include "pypack/pep508.hpp"

namespace km {
namespace {

// A value from a flag or from its variable.
struct Given {
  std::string text;
  std::string origin;

  Given(const std::string& value, const char* flag, const char* variable)
      : text(trim(value.empty() ? get_env(variable) : value)),
        origin(value.empty() ? variable : flag) {}
  explicit operator bool() const { return !text.empty(); }
  [[noreturn]] void fail(std::string_view problem, const std::string& hint) const {
    throw InputError(fmt::format("{} is \"{}\", {}", origin, printable(text), problem), hint);
  }
};

// GitHub's variables describe the workflow's repository, not one that pip has cloned elsewhere.
std::string github_variable(const fs::path& root, const char* name) {
  const std::string workspace = get_env("GITHUB_WORKSPACE");
  const bool ours =
      workspace.empty() || stays_inside(root.lexically_relative(fs::weakly_canonical(workspace)));
  return ours && !is_sdist(root) ? get_env(name) : "";
}

std::string resolve_date(const std::string& flag) {
  if (const Given given(flag, "--release-date", "KERNMILL_RELEASE_DATE"); given) {
    std::string digits = replace_all(given.text, "-", "");
    const auto number =
        static_cast<unsigned>(digits.size() == 8 ? parse_number(digits).value_or(0) : 0);
    const std::chrono::year_month_day day(std::chrono::year(static_cast<int>(number / 10000)),
                                          std::chrono::month(number / 100 % 100),
                                          std::chrono::day(number % 100));
    if (!day.ok() || number < 19700101) given.fail("which is not a date", "write it as YYYYMMDD");
    return digits;
  }
  const std::time_t moment = fixed_build_time().value_or(std::time(nullptr));
  std::tm parts{};
  gmtime_r(&moment, &parts);
  return fmt::format("{}{:02}{:02}", parts.tm_year + 1900, parts.tm_mon + 1, parts.tm_mday);
}

std::string resolve_commit(const std::string& flag, const fs::path& root, bool checkout) {
  Given given(flag, "--release-commit", "KERNMILL_RELEASE_COMMIT");
  // A workflow may check out another commit than the one that started it.
  if (!given && checkout) return git(root, {"rev-parse", "--verify", "HEAD"}).value_or("");
  if (!given) given = Given(github_variable(root, "GITHUB_SHA"), "GITHUB_SHA", "");
  if (!is_hex(lower(given.text))) {
    given.fail("which is not a commit", "give its hexadecimal id");
  }
  return lower(given.text);
}

std::string resolve_branch(const std::string& flag, const fs::path& root, bool checkout) {
  Given given(flag, "--release-branch", "KERNMILL_RELEASE_BRANCH");
  for (const char* name : {"GITHUB_REF_NAME", "GITHUB_REF"}) {
    if (!given) given = Given(github_variable(root, name), name, "");
  }
  if (!given && checkout) given.text = git(root, {"symbolic-ref", "-q", "HEAD"}).value_or("");
  if (has_any(given.text, {" ", "\n", "\r"})) given.fail("which is not a branch", "give one name");
  constexpr std::string_view kHeads = "refs/heads/";
  return given.text.substr(given.text.starts_with(kHeads) ? kHeads.size() : 0);
}

// The nearest tag that is a version, and its name.
std::optional<std::pair<PyVersion, std::string>> latest_tag(const fs::path& root,
                                                            const Strings& prefixes) {
  Strings args{"describe", "--tags", "--abbrev=0"};
  for (const std::string& prefix : prefixes) args.push_back("--match=" + prefix + "[0-9]*");
  while (const auto name = git(root, args)) {
    for (const std::string& prefix : prefixes) {
      if (!name->starts_with(prefix)) continue;
      if (auto version = PyVersion::parse(name->substr(prefix.size()))) return {{*version, *name}};
    }
    if (contains(args, "--exclude=" + *name)) break;
    console::warning(fmt::format("passing over the tag {}, which is not a version", *name));
    args.push_back("--exclude=" + *name);
  }
  return std::nullopt;
}

TagDistance measure_distance(const Distribution& distribution, const VersionRules& rules) {
  const fs::path& root = distribution.root;
  const auto tag = latest_tag(root, rules.tag_prefixes);
  const std::string range = tag ? "refs/tags/" + tag->second + "..HEAD" : "HEAD";
  // Where history is cut off, commits seem to have no parents.
  if (git(root, {"rev-parse", "--is-shallow-repository"}) == "true" &&
      git(root, {"rev-list", "--max-parents=0", range, "--"}) != "") {
    throw InputError("this clone is too shallow to count the commits since the last tag",
                     "run `git fetch --unshallow --tags`, give actions/checkout `fetch-depth: 0`, "
                     "or set KERNMILL_RELEASE_VERSION");
  }
  const std::string count = git(root, {"rev-list", "--count", range, "--"}).value_or("");
  return {.tag = tag ? tag->first : rules.base.value_or(PyVersion{.release = {0, 0}}),
          .commits = parse_number(count).value_or(0),
          .dirty = has_changes(distribution)};
}

PyVersion version_of_sdist(const Distribution& distribution) {
  const fs::path file = distribution.root / "PKG-INFO";
  const CoreMetadata info = CoreMetadata::parse(read_named_text(file, "the sdist"));
  const auto version = PyVersion::parse(info.get("Version"));
  if (!version || canonical_name(info.get("Name")) != canonical_name(distribution.name)) {
    throw InputError(
        fmt::format("{} does not give a version of {}", display_path(file), distribution.name),
        "unpack the sdist anew, or remove the file if this is no sdist");
  }
  return *version;
}

PyVersion resolve_version(const Distribution& distribution, const VersionRules& rules,
                          const Release& release, const std::string& flag, bool checkout) {
  const Given given(flag, "--release-version", "KERNMILL_RELEASE_VERSION");
  const auto wanted = PyVersion::parse(given.text);
  if (given && !wanted) given.fail("which is not a version", "write it like 1.2.0 or 1.2.0rc1");
  const bool fixed = !distribution.is_dynamic("version");
  if (fixed || release.from_sdist) {
    PyVersion version = fixed ? rules.base.value() : version_of_sdist(distribution);
    // The variable may be meant for another package of the same install.
    if (!flag.empty() && wanted != version) {
      given.fail(fmt::format("but {} fixes the version at {}", fixed ? "[project]" : "PKG-INFO",
                             version.str()),
                 fixed ? "list \"version\" in `dynamic` instead" : "drop the flag");
    }
    return version;
  }
  if (wanted) return *wanted;
  if (rules.from == "branch") {
    return version_from_branch(rules, release.branch, release.commit, release.date);
  }
  if (rules.from == "git" && checkout && !release.commit.empty()) {
    return version_from_tag(rules, measure_distance(distribution, rules), release.commit,
                            release.date);
  }
  if (!rules.base) {
    distribution.setting("version").find("from").fail(
        "is \"git\", but the project is not committed to a repository",
        "build from a clone or an sdist, add a `fallback`, or set KERNMILL_RELEASE_VERSION");
  }
  return *rules.base;
}

std::map<std::string, std::string> placeholders(const Release& release) {
  return {{"date", release.date}, {"commit", short_commit(release.commit)}};
}

std::string release_tag(const Distribution& distribution, const VersionRules& rules,
                        const Release& release) {
  if (!rules.tag) return rules.tag_prefixes[0] + release.version;
  auto values = placeholders(release);
  values.insert({{"name", distribution.name}, {"version", release.version}});
  std::string tag = fill_template(rules.tag, values);
  if (tag.empty() || has_any(tag, {" ", "\t", "\n", "\r"})) {
    rules.tag.fail("does not give a valid tag", "write it like \"v{version}\"");
  }
  return tag;
}

}  // namespace

bool has_changes(const Distribution& distribution) {
  // A build itself may write the lock file and the version file.
  Strings status{"status", "--porcelain", "--untracked-files=no", "--", ".", ":!kernmill.lock"};
  if (const Value file = distribution.setting("version").find("file")) {
    status.push_back(":!" + read_path(file));
  }
  return is_checkout(distribution.root) && git(distribution.root, status) != "";
}

Release resolve_release(const Distribution& distribution, const ReleaseOverrides& overrides) {
  const VersionRules rules = read_version_rules(distribution);
  const fs::path& root = distribution.root;
  const bool checkout = is_checkout(root);
  Release release{.date = resolve_date(overrides.date),
                  .commit = resolve_commit(overrides.commit, root, checkout),
                  .branch = resolve_branch(overrides.branch, root, checkout),
                  .from_sdist = is_sdist(root)};
  release.version =
      resolve_version(distribution, rules, release, overrides.version, checkout).str();
  release.tag = release_tag(distribution, rules, release);
  return release;
}

std::string wheel_version(const Distribution& distribution, const Release& release,
                          const WheelFlavor& flavor) {
  const Value setting = distribution.setting("version").find("local");
  if (!setting || release.from_sdist) return release.version;
  // Such a label would say nothing of a wheel with only Python.
  if (flavor.python_only && has_any(setting.string(), {"{cuda", "{torch", "{cxx"}))
    return release.version;
  if (flavor.python_only && flavor.backend.empty() && has(setting.string(), "{backend}"))
    return release.version;
  auto values = placeholders(release);
  if (!flavor.backend.empty()) values["backend"] = flavor.backend_tag();
  if (const auto& cuda = flavor.cuda)
    values.insert({{"cuda", cuda->compact()}, {"cuda-major", std::to_string(cuda->major())}});
  if (const auto& torch = flavor.torch) {
    values.insert({{"torch", torch->str()},
                   {"torch-series", torch->series().str()},
                   {"torch-digits", replace_all(torch->str(), ".", "")},
                   {"cxx11abi", flavor.cxx98 ? "false" : "true"}});
  }
  const std::string text = fill_template(setting, values);
  const auto label = normalise_local_version(text.substr(text.starts_with('+') ? 1 : 0));
  if (!label) {
    setting.fail(fmt::format("gives \"{}\", which is not a local version", printable(text)),
                 "use letters and digits, with dots between them");
  }
  // A wheel's own version may be fed back as the release's.
  const std::string& version = release.version;
  if (!has(version, "+")) return version + "+" + *label;
  return version.ends_with("+" + *label) || version.ends_with("." + *label)
             ? version
             : version + "." + *label;
}

}  // namespace km
