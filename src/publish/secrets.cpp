#include "publish/secrets.hpp"

#include "base/http.hpp"
#include "base/process.hpp"
#include "base/url.hpp"

namespace km {
namespace {

Strings g_secrets;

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

}  // namespace km
