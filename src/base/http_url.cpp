#include <curl/curl.h>

#include <cctype>

#include "base/http.hpp"

namespace km::http {
namespace {

class Url {
 public:
  // A second call is relative to the first.
  bool set(const std::string& text) {
    return curl_url_set(url_.get(), CURLUPART_URL, text.c_str(), 0) == CURLUE_OK;
  }
  std::string get(CURLUPart part, unsigned flags = 0) const {
    char* text = nullptr;
    if (curl_url_get(url_.get(), part, &text, flags) != CURLUE_OK) return {};
    std::string result = text;
    curl_free(text);
    return result;
  }

 private:
  std::unique_ptr<CURLU, void (*)(CURLU*)> url_{curl_url(), curl_url_cleanup};
};

}  // namespace

std::string percent_encode(std::string_view text, std::string_view keep) {
  std::string result;
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    const bool plain = (byte < 0x80 && std::isalnum(byte) != 0) || has("-._~", {&c, 1});
    result += plain || has(keep, {&c, 1}) ? std::string(1, c) : fmt::format("%{:02X}", byte);
  }
  return result;
}

std::string percent_decode(std::string_view text) {
  // To libcurl, a length of 0 means "up to the NUL".
  if (text.empty()) return {};
  int size = 0;
  const std::unique_ptr<char, decltype(&curl_free)> decoded(
      curl_easy_unescape(nullptr, text.data(), static_cast<int>(text.size()), &size), curl_free);
  if (!decoded) throw std::bad_alloc();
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

std::string resolve_url(const std::string& base, const std::string& reference) {
  Url url;
  if (!url.set(base) || !url.set(replace_all(reference, " ", "%20"))) return {};
  return url.get(CURLUPART_URL);
}

}  // namespace km::http
