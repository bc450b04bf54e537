// Addresses, as libcurl reads and writes them.
#pragma once

#include <string>
#include <string_view>

namespace km {

// Masks passwords and tokens in the URLs of a text.
std::string hide_secrets(std::string_view text);

namespace http {

// Escapes all but unreserved characters and those in `keep`.
std::string percent_encode(std::string_view text, std::string_view keep = {});
// `+` stays as it is.
std::string percent_decode(std::string_view text);
// "https://host:443"; empty unless `url` is an HTTP or HTTPS one.
std::string origin(const std::string& url);
// In lower case; empty if `url` is malformed.
std::string host(const std::string& url);
// Whether what is sent there stays on this machine.
bool is_loopback(const std::string& url);
// `reference` as a link on the page `base` would mean it; empty if it is malformed.
std::string resolve_url(const std::string& base, const std::string& reference);

}  // namespace http
}  // namespace km
