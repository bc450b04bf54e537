#include "base/digest.hpp"

#include <openssl/evp.h>

#include <array>
#include <memory>

namespace km {

std::string sha512_file(const fs::path& path) {
  const std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> context(EVP_MD_CTX_new(),
                                                                        EVP_MD_CTX_free);
  const auto update = [&](std::string_view piece) {
    EVP_DigestUpdate(context.get(), piece.data(), piece.size());
  };
  if (EVP_DigestInit_ex(context.get(), EVP_sha512(), nullptr) != 1 || !stream_file(path, update))
    return {};
  std::array<unsigned char, 64> digest{};
  EVP_DigestFinal_ex(context.get(), digest.data(), nullptr);
  std::string hex;
  for (const unsigned byte : digest) hex += fmt::format("{:02x}", byte);
  return hex;
}

}  // namespace km
