#include "base/hash.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <openssl/evp.h>

#include <array>
#include <memory>
#include <random>

#include "base/error.hpp"

namespace km {
namespace {

std::string digest_after(const std::string& algorithm, const fs::path& path,
                         std::string_view prefix) {
  Hasher hash(algorithm);
  hash.update(prefix);
  return stream_file(path, [&](std::string_view piece) { hash.update(piece); }) ? hash.finish()
                                                                                : "";
}

}  // namespace

Hasher::Hasher(const std::string& algorithm) : context_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
  // Looking it up takes longer than hashing a step's key.
  static const EVP_MD* const usual = EVP_MD_fetch(nullptr, "sha256", nullptr);
  const EVP_MD* chosen = algorithm == "sha256" ? usual : EVP_get_digestbyname(algorithm.c_str());
  if (EVP_DigestInit_ex(context_.get(), chosen, nullptr) != 1)
    throw Error("OpenSSL offers no " + algorithm, "check OPENSSL_CONF");
}

void Hasher::update(std::string_view bytes) {
  EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size());
}

std::string Hasher::finish() {
  std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
  unsigned size = 0;
  EVP_DigestFinal_ex(context_.get(), digest.data(), &size);
  return fmt::format("{:02x}", fmt::join(digest.begin(), digest.begin() + size, ""));
}

std::string sha256(std::string_view bytes) {
  Sha256 hash;
  hash.update(bytes);
  return hash.finish();
}

std::string sha256_parts(const Strings& parts) {
  Sha256 hash;
  for (const std::string& part : parts) {
    hash.update(std::to_string(part.size()) + ":");
    hash.update(part);
  }
  return hash.finish();
}

std::string sha256_file(const fs::path& path) { return digest_file("sha256", path); }

std::string hex_to_base64(std::string_view hex) {
  std::string bytes;
  for (size_t i = 0; i + 1 < hex.size(); i += 2) {
    bytes += static_cast<char>(std::stoi(std::string(hex.substr(i, 2)), nullptr, 16));
  }
  return to_base64(bytes);
}

std::string random_name() {
  thread_local std::random_device device;
  return fmt::format("{:08x}{:08x}", device(), device());
}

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
