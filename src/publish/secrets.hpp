// Tokens, which servers and tools may echo: whatever they say passes through `scrub`.
#pragma once

#include "base/text.hpp"
#include "project/publish_settings.hpp"

namespace km {

void remember_secret(std::string_view secret);
// The trimmed value of the first variable that has one, remembered; else empty.
std::string token_from(const Strings& variables);
// Masks what was remembered, and the passwords and queries of URLs.
std::string scrub(std::string_view text);

// Who chooses the server that a token goes to. A project's files may be somebody else's work, so an
// address in them counts only if it is the service's own, or the user names it too.
constexpr const char* kGitHubApi = "https://api.github.com";

// Where the project's settings for uv send uploads. With `index`, the address of that index.
std::string uv_publish_url(const fs::path& root, const std::string& index = {});

// The hosts that the project's files name for `settings.to`, but for the services' own.
Strings hosts_named_by_project(const PublishSettings& settings, const fs::path& root);

// Throws InputError for one that neither the service's variable nor `allowed` names.
void require_known_servers(const PublishSettings& settings, const fs::path& root,
                           const Strings& allowed);

}  // namespace km
