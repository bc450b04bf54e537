#include "project/version_rules.hpp"

#include "base/glob.hpp"
#include "base/utf8.hpp"
#include "pypack/python_source.hpp"

namespace km {
namespace {

std::optional<PyVersion> read_version(const Value& value) {
  if (!value) return std::nullopt;
  auto version = PyVersion::parse(value.string());
  if (!version) {
    value.fail(fmt::format("is not a version: \"{}\"", printable(value.string())),
               R"(write it like "1.2.0" or "1.2.0rc1")");
  }
  return version;
}

// `base = { file = "pkg/__init__.py" }`.
PyVersion version_in_file(const Distribution& distribution, const Value& base) {
  const Value file = base.find("file");
  const std::string path = version_source(distribution);
  const std::string text = read_named_text(distribution.root / path, file.where());
  const std::string name = base.find("name").string_or("__version__");
  std::vector<PythonAssignment> found{{name, std::string(trim(text))}};
  if (path.ends_with(".py") || base.find("name")) found = scan_python(text).assignments;
  std::erase_if(found, [&](const PythonAssignment& one) { return one.variable != name; });
  if (found.size() != 1 || !found[0].text) {
    file.fail(
        fmt::format("names {}, which {} {}", path, found.empty() ? "does not set" : "computes",
                    name),
        fmt::format(R"(the file is read and not run, so it needs one line like {} = "1.2.0"; )"
                    "`name` chooses another variable",
                    name));
  }
  const std::string written = found[0].text.value_or("");
  const auto version = PyVersion::parse(written);
  if (!version) {
    file.fail(fmt::format("names {}, whose \"{}\" is not a version", path,
                          printable(written.substr(0, 40))),
              "write it like 1.2.0 or 1.2.0rc1");
  }
  return *version;
}

// A key that would have no effect is more likely a forgotten `from`.
void refuse_unless(bool applies, const Value& table, const Strings& keys, const char* from) {
  for (const std::string& key : keys) {
    if (const Value value = table.find(key); value && !applies) {
      value.fail(fmt::format("only applies with `from = {}`", from), "set that, or remove the key");
    }
  }
}

std::string choice_or_first(const Value& value, const Strings& choices) {
  return value ? value.choice(choices) : choices[0];
}

// The release that a commit after `tag` leads up to.
PyVersion next_release(PyVersion tag) {
  if (tag.dev) {
    tag.dev.reset();
  } else if (tag.post) {
    ++*tag.post;
  } else if (tag.pre) {
    ++tag.pre->number;
  } else {
    ++tag.release.back();
  }
  return tag;
}

}  // namespace

VersionRules read_version_rules(const Distribution& distribution) {
  const Value table = distribution.setting("version");
  VersionRules rules{
      .from = choice_or_first(table.find("from"), {"static", "git", "branch"}),
      .scheme = choice_or_first(table.find("scheme"),
                                {"guess-next-dev", "post-release", "no-guess-dev", "only-version"}),
      .local_scheme = choice_or_first(table.find("local-scheme"),
                                      {"node-and-date", "dirty-tag", "no-local-version"}),
      .tag_prefixes = {"v", ""},
      .release_branches = {"release/*"},
      .local = table.find("local"),
      .tag = table.find("tag")};
  const bool git = rules.from == "git";
  refuse_unless(git, table, {"scheme", "local-scheme", "fallback", "tag-prefix"}, "\"git\"");
  refuse_unless(!git, table, {"base"}, R"("static" or "branch")");
  refuse_unless(rules.from == "branch", table, {"release-branches"}, "\"branch\"");
  if (const Value prefix = table.find("tag-prefix")) rules.tag_prefixes = {prefix.string()};
  if (const Value list = table.find("release-branches")) rules.release_branches = list.strings();
  if (rules.from != "static" || rules.local || table.find("base")) {
    distribution.require_dynamic("version", "[tool.kernmill.version] computes it");
  }

  const Value fixed = distribution.project().find("version");
  rules.base = version_source(distribution).empty()
                   ? read_version(fixed ? fixed : table.find(git ? "fallback" : "base"))
                   : version_in_file(distribution, table.find("base"));
  if (rules.base || git) return rules;
  if (!distribution.is_dynamic("version")) {
    fixed.fail("is missing", "add `version = \"0.1.0\"` to [project]");
  }
  if (!distribution.kernel) {
    table.find("base").fail("is missing",
                            R"(add `base = "0.1.0"`, `base.file = "my_package/__init__.py"` or )"
                            R"(`from = "git"` to [tool.kernmill.version])");
  }
  rules.base = PyVersion::parse(distribution.kernel->version);
  return rules;
}

std::string version_source(const Distribution& distribution) {
  const Value table = distribution.setting("version");
  const Value base = table.find("base");
  if (base.type() != Value::Type::table) return {};
  base.allow_only({"file", "name"});
  std::string path = read_path(base.require("file", R"("my_package/__init__.py")"));
  if (table.find("file") && read_path(table.find("file")) == path) {
    table.find("file").fail("would replace the file that `base` is read from",
                            "remove it, or name another file to write");
  }
  return path;
}

std::string short_commit(const std::string& commit) { return (commit + "00000000").substr(0, 8); }

PyVersion version_from_tag(const VersionRules& rules, const TagDistance& distance,
                           const std::string& commit, const std::string& date) {
  if (distance.commits == 0 && !distance.dirty) return distance.tag;
  PyVersion version = distance.tag.without_local();
  if (rules.scheme == "guess-next-dev") {
    version = next_release(version);
    version.dev = distance.tag.dev.value_or(0) + distance.commits;
  } else if (rules.scheme != "only-version") {
    const bool guessless = rules.scheme == "no-guess-dev";
    version.post = version.post.value_or(0) + (guessless ? 1 : distance.commits);
    version.dev = guessless ? std::optional(distance.commits) : std::nullopt;
  }
  if (rules.local_scheme == "node-and-date") {
    version.local = "g" + commit.substr(0, 9) + (distance.dirty ? ".d" + date : "");
  } else if (rules.local_scheme == "dirty-tag" && distance.dirty) {
    version.local = "dirty";
  }
  return version;
}

PyVersion version_from_branch(const VersionRules& rules, const std::string& branch,
                              const std::string& commit, const std::string& date) {
  PyVersion version = rules.base.value();
  if (!branch.empty() && std::ranges::any_of(rules.release_branches, [&](const auto& pattern) {
        return glob_covers(pattern, branch);
      })) {
    return version;
  }
  version.dev = parse_number(date);
  version.local = "git" + short_commit(commit);
  return version;
}

std::string fill_template(const Value& setting, const std::map<std::string, std::string>& values) {
  std::string text = setting.string();
  Strings names;
  for (const auto& [name, value] : values) {
    text = replace_all(text, "{" + name + "}", value);
    names.push_back("{" + name + "}");
  }
  if (const size_t start = text.find('{'); start != std::string::npos) {
    const std::string name = text.substr(start, text.find('}', start) - start + 1);
    setting.fail(fmt::format("has {}, which has no value here", name), suggest(name, names));
  }
  return text;
}

}  // namespace km
