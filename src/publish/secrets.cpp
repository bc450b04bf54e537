#include "publish/secrets.hpp"

#include "base/http.hpp"
#include "base/process.hpp"
#include "base/url.hpp"
#include "base/utf8.hpp"

namespace km {
namespace {

Strings g_secrets;

struct NamedServer {
  std::string setting;
  std::string url;
  Strings own;        // the service's addresses
  Strings variables;  // by which a user names one
};

bool is_among(const std::string& url, const Strings& urls) {
  return !http::origin(url).empty() &&
         std::ranges::count(urls, http::origin(url), http::origin) > 0;
}

std::vector<NamedServer> foreign_servers(const PublishSettings& settings, const fs::path& root) {
  std::vector<NamedServer> all;
  if (contains(settings.to, "github") ||
      (contains(settings.to, "index") && settings.index.links_to_github))
    all.push_back({"api-url", settings.github.api_url, {kGitHubApi}, {"GITHUB_API_URL"}});
  if (contains(settings.to, "hub"))
    all.push_back({"endpoint", settings.hub.endpoint, {"https://huggingface.co"}, {"HF_ENDPOINT"}});
  if (contains(settings.to, "pypi")) {
    NamedServer pypi{"upload-url",
                     settings.pypi.upload_url,
                     {"https://upload.pypi.org", "https://test.pypi.org"},
                     {"UV_PUBLISH_URL", "TWINE_REPOSITORY_URL"}};
    if (pypi.url.empty() && (get_env("UV_PUBLISH_URL") + get_env("TWINE_REPOSITORY_URL")).empty()) {
      pypi.setting = "publish-url";
      pypi.url = uv_publish_url(root, get_env("UV_PUBLISH_INDEX"));
    }
    all.push_back(pypi);
  }
  std::erase_if(
      all, [](const NamedServer& one) { return one.url.empty() || is_among(one.url, one.own); });
  return all;
}

}  // namespace

void remember_secret(std::string_view secret) {
  // Masking a letter or two would garble messages, and hide nothing.
  if (secret.size() < 4) return;
  append_new(g_secrets, {std::string(secret), http::percent_encode(secret)});
}

std::string token_from(const Strings& variables) {
  for (const std::string& variable : variables) {
    std::string token(trim(get_env(variable.c_str())));
    if (token.empty()) continue;
    remember_secret(token);
    return token;
  }
  return {};
}

std::string scrub(std::string_view text) {
  std::string result(text);
  for (const std::string& secret : g_secrets) result = replace_all(result, secret, "***");
  return hide_secrets(result);
}

// Like uv, this looks in the folders above too, where a workspace keeps its settings.
std::string uv_publish_url(const fs::path& root, const std::string& index) {
  for (fs::path dir = root.empty() ? fs::current_path() : root;; dir = dir.parent_path()) {
    const Value uv = is_file(dir / "uv.toml") ? read_toml(dir / "uv.toml")
                     : is_file(dir / "pyproject.toml")
                         ? read_toml(dir / "pyproject.toml").find("tool").find("uv")
                         : Value();
    if (index.empty() && uv.find("publish-url")) return uv.find("publish-url").string();
    for (const Value& entry : uv.find("index").items()) {
      if (!index.empty() && entry.find("name").string_or("") == index)
        return entry.find("publish-url").string_or("");
    }
    if (dir == dir.parent_path()) return {};
  }
}

Strings hosts_named_by_project(const PublishSettings& settings, const fs::path& root) {
  Strings hosts;
  for (const NamedServer& server : foreign_servers(settings, root))
    append_new(hosts, {http::host(server.url)});
  return hosts;
}

void require_known_servers(const PublishSettings& settings, const fs::path& root,
                           const Strings& allowed) {
  for (const NamedServer& server : foreign_servers(settings, root)) {
    Strings named;
    for (const std::string& variable : server.variables) named.push_back(get_env(variable.c_str()));
    const std::string host = http::host(server.url);
    if (is_among(server.url, named) || std::ranges::count(allowed, host, lower) > 0) continue;
    throw InputError(
        fmt::format("the project's `{}` would send your token to {}", server.setting,
                    printable(host)),
        fmt::format("if you trust that server, pass `--allow-host {}`, or set {} to its address",
                    printable(host), server.variables[0]));
  }
}

}  // namespace km
