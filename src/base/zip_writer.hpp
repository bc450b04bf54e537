// Writes the records of a ZIP file: sizes in every header, ZIP64 where needed, and nothing else.
// The file appears whole on `commit`, or not at all.
#pragma once

#include "base/zip_reader.hpp"

namespace km {

class ZipWriter {
 public:
  explicit ZipWriter(fs::path path) : file_(std::move(path)) {}

  // `member` gives the name, size, mode, time and method. Its packed bytes follow.
  void begin(const ZipMember& member);
  void append(std::string_view packed);
  void end(uint32_t crc);
  // A member's packed bytes as they are, under `name`.
  void copy(const ZipReader& from, const ZipMember& member, const std::string& name);
  void commit();

  uint64_t size() const { return offset_; }
  const std::vector<ZipMember>& members() const { return members_; }

 private:
  AtomicFile file_;
  uint64_t offset_ = 0;
  std::vector<ZipMember> members_;
};

// For ZipMember::modified, in UTC. ZIP times run from 1980 to 2107, in steps of two seconds.
uint32_t dos_time(uint64_t seconds_since_1970);

}  // namespace km
