// A note is a checksum of the rest, and then each file's name and entry, all ended by NULs.
#include <sys/stat.h>

#include <ctime>

#include "base/error.hpp"
#include "base/hash.hpp"

namespace km {
namespace {

constexpr size_t kDigestChars = 64;

std::string stamp_of(const struct stat& info) {
  return fmt::format("{}-{}-{}-{}.{}-{}.{}", info.st_dev, info.st_ino, info.st_size,
                     info.st_mtim.tv_sec, info.st_mtim.tv_nsec, info.st_ctim.tv_sec,
                     info.st_ctim.tv_nsec);
}

}  // namespace

FileDigests::~FileDigests() {
  for (const auto& [path, known] : folders_) {
    if (!known.changed) continue;
    try {
      std::string text;
      for (const auto& [name, entry] : known.files)
        text += fmt::format("{}{}{}{}", name, '\0', entry, '\0');
      write_file(dir_ / sha256(path), sha256(text) + text);
    } catch (const std::exception&) {
      return;  // as on a full disk: the next run reads the files
    }
  }
}

FileDigests::Folder& FileDigests::folder(const std::string& path) {
  const auto [found, unread] = folders_.try_emplace(path);
  if (!unread) return found->second;
  const std::string note = try_read_file(dir_ / sha256(path)).value_or("");
  const std::string_view text = std::string_view(note).substr(std::min(kDigestChars, note.size()));
  if (!note.starts_with(sha256(text))) return found->second;
  Strings fields = split(text, std::string_view("\0", 1));
  found->second.files.reserve(fields.size() / 2);
  for (size_t i = 0; i + 1 < fields.size(); i += 2)
    found->second.files.emplace(std::move(fields[i]), std::move(fields[i + 1]));
  return found->second;
}

std::string FileDigests::of(const std::string& path) {
  struct stat info{};
  if (stat(path.c_str(), &info) != 0 || !S_ISREG(info.st_mode)) return {};
  if (info.st_ctim.tv_sec + 2 >= std::time(nullptr)) return sha256_file(path);
  const std::string stamp = stamp_of(info);
  const size_t name_start = path.rfind('/') + 1;
  const std::string name = path.substr(name_start);
  std::unique_lock lock(mutex_);
  Folder& known = folder(path.substr(0, name_start));
  if (const auto found = known.files.find(name);
      found != known.files.end() && std::string_view(found->second).substr(kDigestChars) == stamp)
    return found->second.substr(0, kDigestChars);
  lock.unlock();
  std::string digest = sha256_file(path);
  if (digest.empty() || stat(path.c_str(), &info) != 0 || stamp_of(info) != stamp) return digest;
  lock.lock();
  known.files[name] = digest + stamp;
  known.changed = true;
  return digest;
}

}  // namespace km
