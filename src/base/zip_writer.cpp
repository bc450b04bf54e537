#include "base/zip_writer.hpp"

#include <unistd.h>

#include <ctime>

#include "base/error.hpp"
#include "base/process.hpp"
#include "base/utf8.hpp"

namespace km {
namespace {

constexpr uint64_t kMadeOnUnix = 3 << 8;
constexpr uint64_t kPlainVersion = 20;
constexpr uint64_t kZip64Version = 45;
constexpr uint64_t kMaxCount = 0xFFFF;
constexpr size_t kCopyStep = 16 << 20;

struct Field {
  size_t size;
  uint64_t value;
};

std::string encode(std::string_view start, std::initializer_list<Field> fields) {
  std::string bytes(start);
  for (const Field& field : fields) {
    for (size_t i = 0; i < field.size; ++i) bytes += static_cast<char>(field.value >> 8 * i);
  }
  return bytes;
}

// The header's length is settled before the packed size is known, which may be a little larger.
bool has_wide_sizes(const ZipMember& member) { return member.size >= 0xF0000000; }
bool has_wide_offset(const ZipMember& member) { return member.header_offset >= zip::kSeeZip64; }

std::string zip64_field(const ZipMember& member, bool central) {
  std::string body;
  if (has_wide_sizes(member)) body = encode("", {{8, member.size}, {8, member.packed_size}});
  if (central && has_wide_offset(member)) body = encode(body, {{8, member.header_offset}});
  return body.empty() ? "" : encode("", {{2, zip::kZip64Field}, {2, body.size()}}) + body;
}

uint64_t version_for(const ZipMember& member) {
  return has_wide_sizes(member) || has_wide_offset(member) ? kZip64Version : kPlainVersion;
}

// The fields that the local and the central header have in common.
std::string encode_shared(std::string_view start, const ZipMember& member, size_t extra_size) {
  const bool wide = has_wide_sizes(member);
  return encode(start, {{2, version_for(member)},
                        {2, member.flags},
                        {2, member.method},
                        {4, member.modified},
                        {4, member.crc},
                        {4, wide ? zip::kSeeZip64 : member.packed_size},
                        {4, wide ? zip::kSeeZip64 : member.size},
                        {2, member.name.size()},
                        {2, extra_size}});
}

std::string local_header(const ZipMember& member) {
  const std::string extra = zip64_field(member, false);
  return encode_shared(zip::kLocalHeader, member, extra.size()) + member.name + extra;
}

std::string central_header(const ZipMember& member) {
  const std::string extra = zip64_field(member, true);
  const std::string start = encode(zip::kCentralHeader, {{2, kMadeOnUnix | version_for(member)}});
  // No comment, the first disk, and no attributes but the mode.
  return encode(encode_shared(start, member, extra.size()),
                {{8, 0}, {2, member.mode}, {4, std::min(member.header_offset, zip::kSeeZip64)}}) +
         member.name + extra;
}

std::string end_records(uint64_t count, uint64_t offset, uint64_t size) {
  std::string bytes;
  if (count >= kMaxCount || offset >= zip::kSeeZip64 || size >= zip::kSeeZip64) {
    bytes = encode(zip::kEnd64, {{8, zip::kEnd64Size - 12},
                                 {2, kMadeOnUnix | kZip64Version},
                                 {2, kZip64Version},
                                 {8, 0},
                                 {8, count},
                                 {8, count},
                                 {8, size},
                                 {8, offset}}) +
            encode(zip::kEnd64Locator, {{4, 0}, {8, offset + size}, {4, 1}});
  }
  return bytes + encode(zip::kEnd, {{4, 0},
                                    {2, std::min(count, kMaxCount)},
                                    {2, std::min(count, kMaxCount)},
                                    {4, std::min(size, zip::kSeeZip64)},
                                    {4, std::min(offset, zip::kSeeZip64)},
                                    {2, 0}});
}

}  // namespace

void ZipWriter::begin(const ZipMember& member) {
  if (member.name.size() > 0xFFFF) {
    throw InputError(printable(member.name) + " is too long a name for a ZIP file", "shorten it");
  }
  ZipMember& added = members_.emplace_back(member);
  added.flags = is_ascii(member.name) ? 0 : zip::kUtf8Name;
  added.header_offset = offset_;
  added.data_offset = offset_ += local_header(added).size();
}

void ZipWriter::append(std::string_view packed) {
  throw_if_interrupted();
  write_at(file_.fd(), offset_, packed, file_.path());
  offset_ += packed.size();
}

void ZipWriter::end(uint32_t crc) {
  ZipMember& member = members_.back();
  member.crc = crc;
  member.packed_size = offset_ - member.data_offset;
  if (member.packed_size >= zip::kSeeZip64 && !has_wide_sizes(member)) {
    throw InputError(printable(member.name) + " is far larger packed than unpacked",
                     "pack it again");
  }
  write_at(file_.fd(), member.header_offset, local_header(member), file_.path());
}

void ZipWriter::copy(const ZipReader& from, const ZipMember& member, const std::string& name) {
  ZipMember renamed = member;
  renamed.name = name;
  begin(renamed);
  // They say how the name and the bytes are encoded.
  members_.back().flags = member.flags & ~zip::kDataDescriptor;
  auto source = static_cast<off_t>(member.data_offset);
  for (uint64_t left = member.packed_size; left > 0;) {
    throw_if_interrupted();
    auto target = static_cast<off_t>(offset_);
    const size_t wanted = std::min<uint64_t>(left, kCopyStep);
    ssize_t count = copy_file_range(from.fd(), &source, file_.fd().get(), &target, wanted, 0);
    if (count > 0) {
      offset_ += count;
    } else {
      // Between file systems, the kernel will not do it.
      append(from.read_at(source, wanted));
      source += count = static_cast<ssize_t>(wanted);
    }
    left -= count;
  }
  end(member.crc);
}

void ZipWriter::commit() {
  const uint64_t start = offset_;
  std::string directory;
  for (const ZipMember& member : members_) directory += central_header(member);
  append(directory);
  append(end_records(members_.size(), start, directory.size()));
  file_.commit();
}

uint32_t dos_time(uint64_t seconds_since_1970) {
  constexpr uint64_t kFirst = 315'532'800;
  constexpr uint64_t kLast = 4'354'819'198;
  const auto seconds = static_cast<time_t>(std::clamp(seconds_since_1970, kFirst, kLast));
  std::tm time{};
  gmtime_r(&seconds, &time);
  const uint32_t date = (time.tm_year - 80) << 9 | (time.tm_mon + 1) << 5 | time.tm_mday;
  return date << 16 | time.tm_hour << 11 | time.tm_min << 5 | time.tm_sec / 2;
}

}  // namespace km
