#include "base/digest.hpp"

#include <openssl/evp.h>

#include <array>
#include <memory>

#include "base/error.hpp"

namespace km {

namespace {

std::string digest_after(const std::string& algorithm, const fs::path& path,
                         std::string_view prefix) {
  const std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> context(EVP_MD_CTX_new(),
                                                                        EVP_MD_CTX_free);
  const auto update = [&](std::string_view piece) {
    EVP_DigestUpdate(context.get(), piece.data(), piece.size());
  };
  if (EVP_DigestInit_ex(context.get(), EVP_get_digestbyname(algorithm.c_str()), nullptr) != 1)
    throw Error("OpenSSL offers no " + algorithm, "check OPENSSL_CONF");
  update(prefix);
  if (!stream_file(path, update)) return {};
  std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
  unsigned size = 0;
  EVP_DigestFinal_ex(context.get(), digest.data(), &size);
  std::string hex;
  for (unsigned i = 0; i < size; ++i) hex += fmt::format("{:02x}", unsigned{digest[i]});
  return hex;
}

}  // namespace

std::string digest_file(const std::string& algorithm, const fs::path& path) {
  return digest_after(algorithm, path, "");
}

bool is_git_hash(std::string_view text) {
  return (text.size() == 40 || text.size() == 64) && is_hex(text);
}

bool has_git_blob_id(const fs::path& path, uint64_t size, std::string_view id) {
  const std::string header = fmt::format("blob {}{}", size, '\0');
  return is_git_hash(id) && digest_after(id.size() == 64 ? "sha256" : "sha1", path, header) == id;
}

}  // namespace km
