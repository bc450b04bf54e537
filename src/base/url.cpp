#include "base/url.hpp"

#include <arpa/inet.h>
#include <curl/curl.h>

#include <memory>

#include "base/text.hpp"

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
    // Conda channels carry a token as a path segment. A file's address has no host, and none.
    if (const size_t token = url.find("/t/"); token != std::string::npos && !url.starts_with('/')) {
      url.replace(token + 3, url.find('/', token + 3) - (token + 3), "***");
    }
    result += url;
    text.remove_prefix(end);
  }
  return result.append(text);
}

}  // namespace km

namespace km::http {
namespace {

std::unique_ptr<char, void (*)(void*)> owned(char* text) {
  if (text == nullptr) throw std::bad_alloc();
  return {text, curl_free};
}

class Url {
 public:
  // A second call is relative to the first.
  bool set(const std::string& text) {
    return curl_url_set(url_.get(), CURLUPART_URL, text.c_str(), 0) == CURLUE_OK;
  }
  std::string get(CURLUPart part, unsigned flags = 0) const {
    char* text = nullptr;
    return curl_url_get(url_.get(), part, &text, flags) == CURLUE_OK ? owned(text).get() : "";
  }

 private:
  std::unique_ptr<CURLU, void (*)(CURLU*)> url_{curl_url(), curl_url_cleanup};
};

}  // namespace

std::string percent_encode(std::string_view text, std::string_view keep) {
  const auto escape = [](const std::string& bytes) -> std::string {
    return owned(curl_easy_escape(nullptr, bytes.c_str(), static_cast<int>(bytes.size()))).get();
  };
  std::string result = escape(std::string(text));
  // Until `%` is put back, it only ever starts an escape.
  for (const char c : replace_all(keep, "%", "") + (has(keep, "%") ? "%" : ""))
    result = replace_all(result, escape({c}), std::string(1, c));
  return result;
}

std::string percent_decode(std::string_view text) {
  int size = 0;
  const auto decoded = owned(
      curl_easy_unescape(nullptr, std::string(text).c_str(), static_cast<int>(text.size()), &size));
  return {decoded.get(), static_cast<size_t>(size)};
}

std::string origin(const std::string& url) {
  Url parsed;
  if (!parsed.set(url)) return {};
  const std::string scheme = lower(parsed.get(CURLUPART_SCHEME));
  if (!is_one_of(scheme, {"http", "https"})) return {};
  return fmt::format("{}://{}:{}", scheme, lower(parsed.get(CURLUPART_HOST)),
                     parsed.get(CURLUPART_PORT, CURLU_DEFAULT_PORT));
}

std::string host(const std::string& url) {
  Url parsed;
  return parsed.set(url) ? lower(parsed.get(CURLUPART_HOST)) : "";
}

bool is_loopback(const std::string& url) {
  const std::string name = host(url);
  in_addr address{};
  return is_one_of(name, {"localhost", "[::1]"}) ||
         (name.starts_with("127.") && inet_pton(AF_INET, name.c_str(), &address) == 1);
}

std::string resolve_url(const std::string& base, const std::string& reference) {
  Url url;
  if (!url.set(base) || !url.set(replace_all(reference, " ", "%20"))) return {};
  return url.get(CURLUPART_URL);
}

}  // namespace km::http
