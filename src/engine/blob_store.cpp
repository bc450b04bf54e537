#include "engine/blob_store.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "base/compress.hpp"
#include "base/hash.hpp"

namespace km {

fs::path sharded(const fs::path& dir, const std::string& digest) {
  return fmt::format("{}/{}/{}", dir.native(), digest.substr(0, 2), digest.substr(2));
}

bool touch(const fs::path& path) {
  return utimensat(AT_FDCWD, path.c_str(), nullptr, 0) == 0 || (errno != ENOENT && is_file(path));
}

std::string BlobStore::put(const fs::path& file) const {
  std::string digest = sha256_file(file);
  if (digest.empty()) throw_errno("read", file);
  // Written even if present, which repairs a damaged copy.
  AtomicFile blob(sharded(dir_, digest));
  compress_file(file, [&](std::string_view piece) { blob.write(piece); });
  blob.commit();
  return digest;
}

bool BlobStore::contains_all(const Strings& digests) const {
  return std::ranges::all_of(digests, [&](const auto& digest) {
    return touch(sharded(dir_, digest)) || (source_ != nullptr && source_->promises(digest));
  });
}

void BlobStore::prefetch(const Strings& digests) const {
  if (source_ == nullptr) return;
  Strings missing;
  for (const std::string& digest : digests) {
    if (!is_file(sharded(dir_, digest)) && source_->promises(digest)) missing.push_back(digest);
  }
  source_->fetch(missing);
}

std::unique_ptr<MappedFile> BlobStore::packed(const std::string& digest) const {
  if (!check(digest)) return nullptr;
  return std::make_unique<MappedFile>(sharded(dir_, digest));
}

bool BlobStore::receive(const std::string& digest,
                        const std::function<bool(const Sink&)>& produce) const {
  AtomicFile blob(sharded(dir_, digest));
  if (!produce([&](std::string_view piece) { blob.write(piece); })) return false;
  // Whoever reads it before it is checked checks it too.
  blob.commit();
  return check(digest);
}

bool BlobStore::check(const std::string& digest) const {
  return stream(digest, [](std::string_view) {});
}

bool BlobStore::stream(const std::string& digest, const Sink& sink) const {
  const fs::path path = sharded(dir_, digest);
  Sha256 hash;
  const bool valid = decompress_file(path, [&](std::string_view piece) {
    hash.update(piece);
    sink(piece);
  });
  if (valid && hash.finish() == digest) return touch(path);
  unlink(path.c_str());
  return false;
}

bool BlobStore::restore(const std::string& digest, const fs::path& to) const {
  prefetch({digest});
  AtomicFile file(to);
  if (!stream(digest, [&](std::string_view piece) { file.write(piece); })) return false;
  file.commit();
  return true;
}

std::optional<std::string> BlobStore::read(const std::string& digest) const {
  prefetch({digest});
  std::string bytes;
  if (!stream(digest, [&](std::string_view piece) { bytes += piece; })) return std::nullopt;
  return bytes;
}

}  // namespace km
