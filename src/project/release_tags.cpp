#include "project/release_tags.hpp"

#include "base/error.hpp"
#include "base/utf8.hpp"
#include "project/checkout.hpp"
#include "project/version_rules.hpp"

namespace km {
namespace {

constexpr const char* kAnyVersion = "[0-9]*";

// What may stand before and after the version in a tag.
std::vector<std::pair<std::string, std::string>> tag_frames(const Distribution& distribution,
                                                            const std::string& date,
                                                            const std::string& commit) {
  const VersionRules rules = read_version_rules(distribution);
  std::vector<std::pair<std::string, std::string>> frames;
  if (rules.tag) {
    const std::string text = fill_template(
        rules.tag,
        {{"name", distribution.name}, {"version", "\n"}, {"date", date}, {"commit", commit}});
    const size_t at = std::min(text.find('\n'), text.size());
    frames.emplace_back(text.substr(0, at), text.substr(std::min(at + 1, text.size())));
  }
  if (rules.tag && rules.from != "git") return frames;
  for (const std::string& prefix : rules.tag_prefixes) append_new(frames, {{prefix, ""}});
  return frames;
}

std::optional<PyVersion> version_in_tag(const Distribution& distribution, const Release& release,
                                        const std::string& tag) {
  for (const auto& [before, after] :
       tag_frames(distribution, release.date, short_commit(release.commit))) {
    if (!tag.starts_with(before) || !tag.substr(before.size()).ends_with(after)) continue;
    const size_t size = tag.size() - before.size() - after.size();
    if (auto version = PyVersion::parse(tag.substr(before.size(), size))) return version;
  }
  return std::nullopt;
}

}  // namespace

Strings release_tag_patterns(const Distribution& distribution) {
  Strings patterns;
  for (const auto& [before, after] : tag_frames(distribution, "*", "*")) {
    // A date or a commit may be all that varies.
    const std::string version = before.ends_with('*') ? "" : kAnyVersion;
    // To GitHub, `+` repeats the character before it.
    patterns.push_back(replace_all(before + version + replace_all(after, "\n", "*"), "+", "*"));
  }
  return patterns;
}

bool names_its_tags(const Distribution& distribution) {
  const Value table = distribution.setting("version");
  return table.find("tag") || table.find("tag-prefix");
}

Release release_of_tag(const Distribution& distribution, ReleaseOverrides overrides,
                       const std::string& tag) {
  Release release = resolve_release(distribution, overrides);
  const auto version = version_in_tag(distribution, release, tag);
  if (tag == release.tag || version == PyVersion::parse(release.version)) return release;
  const std::string from = read_version_rules(distribution).from;
  if (from == "git" && version && overrides.version.empty() && !has_changes(distribution) &&
      git(distribution.root, {"rev-parse", "refs/tags/" + tag + "^{commit}"}) == release.commit) {
    overrides.version = version->str();
    return resolve_release(distribution, overrides);
  }
  throw Error(fmt::format("the tag is {}, but {} is at version {}, whose tag is {}", printable(tag),
                          distribution.name, release.version, release.tag),
              from == "branch"
                  ? "add the tags' pattern to `release-branches`, and tag the `base` version"
                  : "set the version and tag that commit; `tag` in [tool.kernmill.version] "
                    "says how tags are spelled");
}

}  // namespace km
