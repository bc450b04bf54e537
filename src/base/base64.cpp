#include "base/base64.hpp"

#include <openssl/evp.h>

namespace km {

std::string to_base64(std::string_view bytes) {
  // OpenSSL counts in an int. Pieces of a multiple of three bytes need no padding.
  constexpr size_t kPiece = size_t{3} << 20;
  std::string text((bytes.size() + 2) / 3 * 4 + 1, '\0');
  size_t length = 0;
  for (size_t at = 0; at < bytes.size(); at += kPiece) {
    const std::string_view piece = bytes.substr(at, kPiece);
    length += EVP_EncodeBlock(reinterpret_cast<unsigned char*>(&text[length]),
                              reinterpret_cast<const unsigned char*>(piece.data()),
                              static_cast<int>(piece.size()));
  }
  text.resize(length);
  return text;
}

}  // namespace km
