#include "base/url.hpp"

#include <algorithm>

namespace km {

std::string hide_secrets(std::string_view text) {
  std::string result;
  for (size_t at = 0; (at = text.find("://")) != std::string_view::npos;) {
    const size_t end = std::min(text.find_first_of(" \t\r\n\"'", at), text.size());
    result += text.substr(0, at + 3);
    std::string url(text.substr(at + 3, end - at - 3));
    if (const size_t user = url.substr(0, url.find('/')).rfind('@'); user != std::string::npos) {
      url.replace(0, user, "***");
    }
    if (const size_t query = url.find('?'); query != std::string::npos) {
      url.replace(query + 1, std::string::npos, "***");
    }
    // Conda channels carry a token as a path segment.
    if (const size_t token = url.find("/t/"); token != std::string::npos) {
      url.replace(token + 3, url.find('/', token + 3) - (token + 3), "***");
    }
    result += url;
    text.remove_prefix(end);
  }
  return result.append(text);
}

}  // namespace km
