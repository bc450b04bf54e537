// Reads ZIP files of any size in constant memory. All methods are thread-safe, and throw
// InputError, naming the file, for whatever is damaged or over a limit.
#pragma once

#include "base/files.hpp"
#include "base/inflater.hpp"
#include "base/zip_format.hpp"

namespace km {

class ZipReader {
 public:
  // Torch has 12,000 members, and the largest wheels unpack to 10 GB.
  static constexpr uint64_t kMaxMembers = 200'000;
  static constexpr uint64_t kMaxDirectorySize = uint64_t{32} << 20;
  static constexpr uint64_t kMaxUnpackedSize = uint64_t{64} << 30;

  explicit ZipReader(const fs::path& path);

  // In the directory's order, with folders and with every use of a repeated name.
  const std::vector<ZipMember>& members() const { return members_; }
  // Null if there is none. Of a repeated name the last, which is what Python reads.
  const ZipMember* find(std::string_view name) const;

  // Never yields more than `member.size`. The CRC is known only at the end, so pieces may precede
  // the error. `sink` may throw to stop early.
  void read(const ZipMember& member, const Sink& sink) const;
  // The same, with this many more threads that inflate ahead, which costs CPU time.
  void read_ahead(const ZipMember& member, unsigned threads, const Sink& sink) const;
  std::string read_small(const ZipMember& member, uint64_t limit) const;
  // The first `count` bytes, or all of a smaller member; unchecked.
  std::string read_start(const ZipMember& member, size_t count) const;
  // Bytes of the file itself.
  std::string read_at(uint64_t offset, size_t count) const;

  const fs::path& path() const { return path_; }
  int fd() const { return fd_.get(); }
  uint64_t file_size() const { return file_size_; }
  uint64_t unpacked_size() const { return unpacked_size_; }
  // Before, between and after the records.
  uint64_t stray_bytes() const { return stray_bytes_; }

 private:
  struct Directory;

  [[noreturn]] void damaged(std::string_view problem) const;
  [[noreturn]] void damaged(const ZipMember& member, std::string_view problem) const;
  [[noreturn]] void over_limit(std::string_view what) const;
  void read_at(uint64_t offset, char* to, size_t count) const;
  Directory find_directory();
  void read_directory(const Directory& directory);
  void read_local_header(ZipMember& member) const;
  void place_members(uint64_t directory_offset);
  // Until `take` returns false, in pieces of at most `piece_size`.
  void unpack(const ZipMember& member, size_t piece_size, const Inflater::Take& take) const;
  void require_inflated(const ZipMember& member, Inflater::Status status) const;
  // Holds what `produce` gives to the member's size and CRC, on its way to `sink`.
  void check(const ZipMember& member, const Sink& sink,
             const std::function<void(const Inflater::Take&)>& produce) const;

  fs::path path_;
  Fd fd_;
  uint64_t file_size_ = 0;
  uint64_t unpacked_size_ = 0;
  uint64_t stray_bytes_ = 0;
  std::vector<ZipMember> members_;
  std::vector<uint32_t> by_name_;
};

}  // namespace km
