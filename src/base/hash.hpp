// Digests, in lower-case hex. kernmill's own are SHA-256; other tools' files name others too.
#pragma once

#include <memory>
#include <mutex>
#include <unordered_map>

#include "base/files.hpp"
struct evp_md_ctx_st;
#include <string>
#include <string_view>

namespace km {

class Hasher {
 public:
  // As OpenSSL names it.
  explicit Hasher(const std::string& algorithm);
  void update(std::string_view bytes);
  std::string finish();

 private:
  std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> context_;
};

struct Sha256 : Hasher {
  Sha256() : Hasher("sha256") {}
};

std::string sha256(std::string_view bytes);
// Parts are delimited, so that neighbours cannot merge.
std::string sha256_parts(const Strings& parts);
// Empty if the file cannot be read.
std::string sha256_file(const fs::path& path);
std::string hex_to_base64(std::string_view hex);
std::string random_name();

// Digests of files, read again whenever device, inode, size, mtime or ctime changes. A file
// younger than two seconds is always read, since two edits can share a timestamp.
// They are remembered across runs in `dir`, with one note for each folder. Thread-safe.
class FileDigests {
 public:
  explicit FileDigests(fs::path dir) : dir_(std::move(dir)) {}
  FileDigests(const FileDigests&) = delete;
  FileDigests& operator=(const FileDigests&) = delete;
  ~FileDigests();
  // Empty if `path` is not a readable file.
  std::string of(const std::string& path);

 private:
  struct Folder {
    std::unordered_map<std::string, std::string> files;  // by name: the digest, then the stamp
    bool changed = false;
  };
  Folder& folder(const std::string& path);

  fs::path dir_;
  std::mutex mutex_;
  std::unordered_map<std::string, Folder> folders_;
};

// The standard alphabet, padded, on one line.
std::string to_base64(std::string_view bytes);

// Empty if the file cannot be read.
std::string digest_file(const std::string& algorithm, const fs::path& path);
// Whether git gives the file this id, in a repository of SHA-1 or of SHA-256.
bool has_git_blob_id(const fs::path& path, uint64_t size, std::string_view id);
// A whole SHA-1 or SHA-256, in lower case.
bool is_git_hash(std::string_view text);

}  // namespace km
