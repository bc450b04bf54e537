#include "project/publish_settings.hpp"

#include "project/distribution.hpp"
#include "project/version_rules.hpp"

namespace km {
namespace {

std::optional<bool> optional_boolean(const Value& value) {
  return value ? std::optional(value.boolean_or(false)) : std::nullopt;
}

std::string repository_setting(const Value& value) {
  if (value && !is_repository_name(value.string())) {
    value.fail("is not a repository", R"(write it like "owner/name")");
  }
  return value.string_or("");
}

// The message leaves the value out, since it may be the token itself.
std::string variable_setting(const Value& value) {
  const std::string name = value.string_or("");
  if (!std::ranges::all_of(name, is_word_char) ||
      starts_with_any(name, {"ghp_", "ghs_", "gho_", "github_pat_", "hf_"})) {
    value.fail("is not the name of an environment variable",
               "name the variable that holds the token; the token does not belong in this file");
  }
  return name;
}

std::string address_setting(const Value& value) {
  const std::string url = value.string_or("");
  if (value && !starts_with_any(url, {"https://", "http://"})) {
    value.fail("is not an address", "start it with https://");
  }
  return url;
}

std::string template_setting(const Value& value, const Strings& names) {
  std::map<std::string, std::string> values;
  for (const std::string& name : names) values[name] = "";
  if (value) fill_template(value, values);
  return value.string_or("");
}

GitHubSettings parse_github_settings(const Value& table) {
  table.allow_only({"repository", "token-env", "api-url", "tag", "title", "notes", "draft",
                    "prerelease", "variants", "sdist"});
  const Strings names{"name", "version", "date", "commit", "tag", "variant", "backend"};
  return {.repository = repository_setting(table.find("repository")),
          .token_env = variable_setting(table.find("token-env")),
          .api_url = address_setting(table.find("api-url")),
          .tag = template_setting(table.find("tag"), names),
          .title = template_setting(table.find("title"), names),
          .notes = table.find("notes").string_or(""),
          .draft = optional_boolean(table.find("draft")),
          .prerelease = optional_boolean(table.find("prerelease")),
          .variants = table.find("variants").strings(),
          .sdist = table.find("sdist").boolean_or(true)};
}

IndexSettings parse_index_settings(const Value& table) {
  table.allow_only({"dir", "root", "url", "files", "variants", "sdist"});
  IndexSettings index{.url = address_setting(table.find("url")),
                      .variants = table.find("variants").strings(),
                      .sdist = table.find("sdist").boolean_or(false)};
  if (const Value dir = table.find("dir")) index.dir = read_path(dir);
  if (const Value root = table.find("root")) {
    index.root = template_setting(root, {"variant", "backend"});
    if (!stays_inside(index.root)) {
      root.fail("is not a folder within the index", R"(write it like "whl/{variant}", or ".")");
    }
  }
  if (const Value files = table.find("files")) {
    index.links_to_github = files.choice({"local", "github"}) == "github";
  }
  return index;
}

PyPISettings parse_pypi_settings(const Value& table) {
  table.allow_only({"variant", "tool", "upload-url", "index-url", "max-size", "sdist", "pypi-rules",
                    "check-token"});
  const Value variant = table.find("variant");
  PyPISettings pypi{.variants = variant.type() == Value::Type::string ? split(variant.string(), " ")
                                                                      : variant.strings(),
                    .upload_url = address_setting(table.find("upload-url")),
                    .index_url = address_setting(table.find("index-url")),
                    .sdist = table.find("sdist").boolean_or(true),
                    .pypi_rules = table.find("pypi-rules").boolean_or(true),
                    .check_token = table.find("check-token").boolean_or(true)};
  if (const Value tool = table.find("tool")) pypi.tool = tool.choice({"uv", "twine"});
  if (const Value size = table.find("max-size")) {
    pypi.max_size = parse_size(size.string());
    if (!pypi.max_size) size.fail("is not a size", R"(write it like "500M")");
  }
  return pypi;
}

HubSettings parse_hub_settings(const Value& table) {
  table.allow_only({"repo-id", "branch", "repo-type", "private", "create-pr", "endpoint",
                    "token-env", "trusted-publisher"});
  HubSettings hub{.repo_id = repository_setting(table.find("repo-id")),
                  .branch = table.find("branch").string_or(""),
                  .endpoint = address_setting(table.find("endpoint")),
                  .token_env = variable_setting(table.find("token-env")),
                  .is_private = table.find("private").boolean_or(false),
                  .create_pr = table.find("create-pr").boolean_or(false),
                  .trusted_publisher = table.find("trusted-publisher").boolean_or(false)};
  if (const Value type = table.find("repo-type")) type.choice({"kernel"});
  return hub;
}

}  // namespace

const Strings& publish_destinations() {
  static const Strings names{"github", "hub", "pypi", "index"};
  return names;
}

PublishSettings parse_publish_settings(const Value& table) {
  Strings keys{"to"};
  append(keys, publish_destinations());
  table.allow_only(keys);
  PublishSettings settings{.to = table.find("to").choices(publish_destinations()),
                           .github = parse_github_settings(table.find("github")),
                           .index = parse_index_settings(table.find("index")),
                           .pypi = parse_pypi_settings(table.find("pypi")),
                           .hub = parse_hub_settings(table.find("hub"))};
  for (const std::string& name : publish_destinations()) {
    if (!table.find("to") && table.find(name)) settings.to.push_back(name);
  }
  return settings;
}

bool wants_sdist(const PublishSettings& settings) {
  const auto& [to, github, index, pypi, hub] = settings;
  return ((contains(to, "github") || index.links_to_github) && github.sdist) ||
         (contains(to, "index") && index.sdist) || (contains(to, "pypi") && pypi.sdist);
}

bool is_repository_name(std::string_view text) {
  const Strings parts = split(text, "/");
  const auto is_name = [](const std::string& part) {
    return !is_one_of(part, {".", ".."}) && std::ranges::all_of(part, [](char c) {
      return c > 0 && (is_word_char(c) || c == '-' || c == '.');
    });
  };
  return parts.size() == 2 && join(parts, "/") == text && std::ranges::all_of(parts, is_name);
}

}  // namespace km
