#include "hub/settings.hpp"

#include "base/error.hpp"
#include "base/machine.hpp"
#include "base/process.hpp"
#include "base/utf8.hpp"

namespace km {
namespace {

std::string first_set(std::initializer_list<const char*> names) {
  for (const char* name : names) {
    if (std::string value = get_env(name); !value.empty()) return value;
  }
  return {};
}

bool is_on(std::initializer_list<const char*> names) {
  return is_one_of(lower(first_set(names)), {"1", "on", "yes", "true"});
}

// `~`, `$NAME` and `${NAME}`, which reach a program as they are from a Dockerfile or a unit file.
fs::path expand_path(std::string path) {
  if ((path == "~" || path.starts_with("~/")) && !user_home().empty())
    path.replace(0, 1, user_home());
  for (size_t at = 0; (at = path.find('$', at)) != std::string::npos;) {
    const size_t brace = path.compare(at + 1, 1, "{") == 0 ? 1 : 0;
    size_t end = at + 1 + brace;
    while (end < path.size() && is_word_char(path[end])) ++end;
    const std::string value = get_env(path.substr(at + 1 + brace, end - at - 1 - brace).c_str());
    if (!value.empty()) path.replace(at, end + brace - at, value);
    at += std::max<size_t>(value.size(), 1);
  }
  return fs::absolute(path);
}

fs::path hub_home() {
  if (const std::string home = get_env("HF_HOME"); !home.empty()) return expand_path(home);
  const std::string cache = get_env("XDG_CACHE_HOME");
  return expand_path(cache.empty() ? "~/.cache" : cache) / "huggingface";
}

}  // namespace

fs::path hub_cache_root() {
  const std::string named = first_set({"KERNELS_CACHE", "HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"});
  return named.empty() ? hub_home() / "hub" : expand_path(named);
}

bool hub_is_offline() { return is_on({"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"}); }

bool hub_uses_links() { return !is_on({"HF_HUB_DISABLE_SYMLINKS"}); }

std::string hub_endpoint() {
  const std::string endpoint = get_env("HF_ENDPOINT");
  if (endpoint.empty()) return "https://huggingface.co";
  return endpoint.substr(0, endpoint.find_last_not_of('/') + 1);
}

bool hub_allows_implicit_token() { return !is_on({"HF_HUB_DISABLE_IMPLICIT_TOKEN"}); }

std::string stored_hub_token() {
  std::string token(trim(first_set({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"})));
  if (token.empty()) {
    const std::string file = get_env("HF_TOKEN_PATH");
    token = read_text_if_any(file.empty() ? hub_home() / "token" : expand_path(file));
  }
  token = std::string(trim(token));
  if (std::ranges::any_of(token, is_control))
    throw InputError("the Hub token has a line break or a control character", "set it again");
  return token;
}

}  // namespace km
