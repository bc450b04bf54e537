#include "engine/blob_store.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "base/compress.hpp"
#include "base/hash.hpp"
#include "base/process.hpp"
#include "engine/fields.hpp"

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

fs::path BlobStore::note_path(const std::string& digest) const {
  return sharded(dir_, digest + ".farm");
}

void BlobStore::note_on_farm(const std::string& digest, uint64_t size) const {
  write_fields(note_path(digest), {{"size", std::to_string(size)}});
}

std::optional<uint64_t> BlobStore::size_on_farm(const std::string& digest) const {
  const Fields noted = read_fields(note_path(digest));
  return noted.empty() ? std::nullopt : parse_number(noted[0].value);
}

std::optional<uint64_t> BlobStore::size_of(const std::string& digest) const {
  if (const auto noted = size_on_farm(digest)) return noted;
  prefetch({digest});
  uint64_t size = 0;
  if (!stream(digest, [&](std::string_view piece) { size += piece.size(); })) return std::nullopt;
  return size;
}

void BlobStore::fetch_noted(const Strings& digests) const {
  Strings noted;
  for (const std::string& digest : digests) {
    if (!is_file(sharded(dir_, digest)) && is_file(note_path(digest))) noted.push_back(digest);
  }
  if (farm_ && !noted.empty()) farm_(noted);
  if (!noted.empty()) throw_if_interrupted();
  for (const std::string& digest : noted) {
    if (!is_file(sharded(dir_, digest))) unlink(note_path(digest).c_str());
  }
}

bool BlobStore::contains_all(const Strings& digests) const {
  return std::ranges::all_of(digests, [&](const auto& digest) {
    return touch(sharded(dir_, digest)) || touch(note_path(digest)) ||
           (source_ != nullptr && source_->promises(digest));
  });
}

void BlobStore::prefetch(const Strings& digests) const {
  fetch_noted(digests);
  if (source_ == nullptr) return;
  Strings missing;
  for (const std::string& digest : digests) {
    if (!is_file(sharded(dir_, digest)) && source_->promises(digest)) missing.push_back(digest);
  }
  source_->fetch(missing);
}

std::unique_ptr<MappedFile> BlobStore::packed(const std::string& digest) const {
  fetch_noted({digest});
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
