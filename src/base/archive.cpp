#include "base/archive.hpp"

#include <archive.h>
#include <archive_entry.h>

#include <clocale>
#include <memory>

#include "base/error.hpp"
#include "base/process.hpp"
#include "base/utf8.hpp"

namespace km {
namespace {

// libarchive converts names to UTF-8 from the thread's locale.
class Utf8Locale {
 public:
  Utf8Locale() : own_(newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr)), before_(uselocale(own_)) {}
  Utf8Locale(const Utf8Locale&) = delete;
  Utf8Locale& operator=(const Utf8Locale&) = delete;
  ~Utf8Locale() {
    uselocale(before_);
    if (own_ != nullptr) freelocale(own_);
  }

 private:
  locale_t own_;
  locale_t before_;
};

la_ssize_t collect(struct archive* /*writer*/, void* pending, const void* bytes, size_t size) {
  static_cast<std::string*>(pending)->append(static_cast<const char*>(bytes), size);
  return static_cast<la_ssize_t>(size);
}

}  // namespace

void unpack(const fs::path& archive, const fs::path& dir,
            const std::function<std::string(std::string_view)>& place,
            const std::function<void(const fs::path&, const fs::path&)>& on_link,
            const std::function<void(const fs::path&, int64_t)>& on_file) {
  const Utf8Locale locale;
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
  archive_read_support_filter_xz(reader.get());
  check(archive_read_open_filename(reader.get(), archive.c_str(), 1 << 16));
  std::string buffer(1 << 18, '\0');
  archive_entry* entry = nullptr;
  while (check(archive_read_next_header(reader.get(), &entry)) != ARCHIVE_EOF) {
    const char* name = archive_entry_pathname(entry);
    if (name == nullptr) continue;
    if (const char* to = archive_entry_hardlink(entry); to != nullptr && on_link) {
      on_link(name, to);
      continue;
    }
    if (const char* to = archive_entry_symlink(entry); to != nullptr && on_link)
      on_link(name, fs::path(name).parent_path() / to);
    if (archive_entry_filetype(entry) != AE_IFREG) continue;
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
    if ((archive_entry_perm(entry) & 0100) != 0)
      fs::permissions(file.path(), fs::perms::owner_exec, fs::perm_options::add);
    if (on_file) on_file(file.path(), archive_entry_mtime(entry));
  }
}

void write_tar_gz(const fs::path& archive, std::vector<TarEntry> entries) {
  // Installers may put the files into a ZIP, whose times begin in 1980 in every time zone.
  constexpr int64_t kSecondOfJanuary1980 = 315'619'200;
  const int64_t time = fixed_build_time().value_or(kSecondOfJanuary1980);
  std::ranges::sort(entries, {}, &TarEntry::name);
  const Utf8Locale locale;
  AtomicFile file(archive);
  std::string pending;  // written out here, since an exception must not pass through the library
  const std::unique_ptr<struct archive, decltype(&archive_write_free)> writer(archive_write_new(),
                                                                              archive_write_free);
  const auto check = [&](la_ssize_t status) {
    if (status < 0 && status != ARCHIVE_WARN) {
      const char* cause = archive_error_string(writer.get());
      throw Error(fmt::format("cannot write {}: {}", archive.string(), cause ? cause : "unknown"));
    }
    file.write(std::exchange(pending, ""));
    throw_if_interrupted();
  };
  check(archive_write_set_format_pax(writer.get()));
  check(archive_write_add_filter_gzip(writer.get()));
  check(archive_write_set_filter_option(writer.get(), "gzip", "timestamp", nullptr));
  check(archive_write_set_bytes_in_last_block(writer.get(), 1));
  check(archive_write_open(writer.get(), &pending, nullptr, collect, nullptr));
  for (const TarEntry& entry : entries) {
    if (!is_utf8(entry.name)) {
      throw InputError(fmt::format("the name {} is not UTF-8", printable(entry.name)), "rename it");
    }
    const uint64_t size = entry.source.empty() ? entry.text.size() : fs::file_size(entry.source);
    const std::unique_ptr<archive_entry, decltype(&archive_entry_free)> header(archive_entry_new(),
                                                                               archive_entry_free);
    archive_entry_set_pathname(header.get(), entry.name.c_str());
    archive_entry_set_mode(header.get(), AE_IFREG | (entry.executable ? 0755 : 0644));
    archive_entry_set_size(header.get(), static_cast<la_int64_t>(size));
    archive_entry_set_mtime(header.get(), time, 0);
    check(archive_write_header(writer.get(), header.get()));
    uint64_t written = 0;
    const Sink sink = [&](std::string_view piece) {
      check(archive_write_data(writer.get(), piece.data(), piece.size()));
      written += piece.size();
    };
    if (entry.source.empty()) {
      sink(entry.text);
    } else if (!stream_file(entry.source, sink)) {
      throw_errno("read", entry.source);
    }
    if (written != size) {
      throw Error(entry.source.string() + " changed while it was read", "run again");
    }
  }
  check(archive_write_close(writer.get()));
  file.commit();
}

std::optional<int64_t> fixed_build_time() {
  constexpr uint64_t kYear10000 = 253'402'300'800;
  const std::string text = get_env("SOURCE_DATE_EPOCH");
  if (text.empty()) return std::nullopt;
  const auto seconds = parse_number(trim(text));
  if (!seconds || *seconds >= kYear10000) {
    throw InputError(fmt::format("SOURCE_DATE_EPOCH is `{}`, which is no time", printable(text)),
                     "set it to seconds since 1970, or unset it");
  }
  return static_cast<int64_t>(*seconds);
}

}  // namespace km
