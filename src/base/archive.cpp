#include "base/archive.hpp"

#include <archive.h>
#include <archive_entry.h>

#include <memory>

#include "base/error.hpp"
#include "base/process.hpp"

namespace km {

bool stays_inside(const fs::path& path) {
  const fs::path normal = path.lexically_normal();
  return !normal.empty() && normal.is_relative() && *normal.begin() != "..";
}

void unpack(const fs::path& archive, const fs::path& dir,
            const std::function<std::string(std::string_view)>& place) {
  const std::unique_ptr<struct archive, decltype(&archive_read_free)> reader(archive_read_new(),
                                                                             archive_read_free);
  const auto check = [&](la_ssize_t status) {
    if (status >= 0 || status == ARCHIVE_WARN) return status;
    const char* cause = archive_error_string(reader.get());
    throw Error(fmt::format("cannot unpack {}: {}", archive.filename().string(),
                            cause != nullptr ? cause : "it is damaged"),
                "run again to download it anew");
  };
  archive_read_support_format_zip_seekable(reader.get());
  archive_read_support_format_tar(reader.get());
  archive_read_support_filter_gzip(reader.get());
  check(archive_read_open_filename(reader.get(), archive.c_str(), 1 << 16));
  std::string buffer(1 << 18, '\0');
  archive_entry* entry = nullptr;
  while (check(archive_read_next_header(reader.get(), &entry)) != ARCHIVE_EOF) {
    const char* name = archive_entry_pathname(entry);
    if (name == nullptr || archive_entry_filetype(entry) != AE_IFREG) continue;
    const std::string target = place(name);
    if (target.empty()) continue;
    if (!stays_inside(target)) {
      throw Error(fmt::format("{} has a member that leaves its folder: {}",
                              archive.filename().string(), name));
    }
    AtomicFile file(dir / target);
    while (const auto count =
               check(archive_read_data(reader.get(), buffer.data(), buffer.size()))) {
      if (count < 0) check(ARCHIVE_FATAL);  // a bad CRC is only a warning to the library
      throw_if_interrupted();
      file.write({buffer.data(), static_cast<size_t>(count)});
    }
    file.commit();
  }
}

}  // namespace km
