// A ZIP file is read from its end. The end record points at the central directory, whose entries
// point at each member's own header, which its data follows. Sizes that do not fit 32 bits are in
// extra ZIP64 fields and records.
//
// The directory and the members' headers say the same things twice, and installers differ in which
// they believe. An audit must see what every installer would, so both are read when the file is
// opened. A difference that changes which files there are is an error; lesser ones are noted in
// `ZipMember` for the audit. libarchive reports neither.
//
// Every number in the file is untrusted: it is checked against the file's size before it is used as
// an offset or to allocate.
#include "base/zip_reader.hpp"

#include <fcntl.h>
#include <isa-l/crc.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <numeric>

#include "base/error.hpp"
#include "base/inflate_ahead.hpp"
#include "base/process.hpp"
#include "base/utf8.hpp"

namespace km {
namespace {

constexpr size_t kPieceSize = 256 << 10;

// The caller has checked the bounds.
uint64_t number_at(std::string_view record, size_t offset, size_t size) {
  uint64_t value = 0;
  while (size-- > 0) value = value << 8 | static_cast<unsigned char>(record[offset + size]);
  return value;
}

// Replaces each value that refers to the ZIP64 field. False if that is missing or too short.
bool widen(std::string_view extra, std::initializer_list<uint64_t*> values, bool& repeated) {
  std::optional<std::string_view> field;
  while (extra.size() >= 4) {
    const std::string_view body = extra.substr(4, number_at(extra, 2, 2));
    if (number_at(extra, 0, 2) == zip::kZip64Field) {
      repeated |= field.has_value();
      if (!field) field = body;
    }
    extra.remove_prefix(4 + body.size());
  }
  for (uint64_t* value : values) {
    if (*value != zip::kSeeZip64) continue;
    if (!field || field->size() < 8) return false;
    *value = number_at(*field, 0, 8);
    field->remove_prefix(8);
  }
  return true;
}

// With or without a signature, and with sizes of 4 or 8 bytes.
bool is_descriptor_size(uint64_t size) { return size >= 12 && size <= 24 && size % 4 == 0; }

template <class Less>
std::vector<uint32_t> order_of(const std::vector<ZipMember>& members, Less less) {
  std::vector<uint32_t> order(members.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(),
                   [&](uint32_t a, uint32_t b) { return less(members[a], members[b]); });
  return order;
}

}  // namespace

struct ZipReader::Directory {
  uint64_t count = 0;
  uint64_t size = 0;
  uint64_t offset = 0;
  uint64_t shift = 0;  // bytes before the archive, which its offsets do not count
};

ZipReader::ZipReader(const fs::path& path)
    : path_(path), fd_(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  struct stat info{};
  if (!fd_ || fstat(fd_.get(), &info) != 0) {
    throw InputError(
        fmt::format("cannot read {}: {}", path.string(), std::generic_category().message(errno)),
        "check the path and its permissions");
  }
  if (!S_ISREG(info.st_mode)) throw InputError(path.string() + " is not a file", "name a file");
  file_size_ = info.st_size;
  const Directory directory = find_directory();
  read_directory(directory);
  place_members(directory.offset);
  by_name_ = order_of(members_, [](const auto& a, const auto& b) { return a.name < b.name; });
}

void ZipReader::damaged(std::string_view problem) const {
  throw InputError(fmt::format("{} is damaged: {}", path_.string(), problem),
                   "download or build it again");
}

void ZipReader::damaged(const ZipMember& member, std::string_view problem) const {
  damaged(fmt::format("{} {}", printable(member.name), problem));
}

void ZipReader::over_limit(std::string_view what) const {
  throw InputError(fmt::format("{} {}, which is over kernmill's limit", path_.string(), what),
                   "if the file is not damaged, divide its contents among several");
}

void ZipReader::read_at(uint64_t offset, char* to, size_t count) const {
  if (offset > file_size_ || count > file_size_ - offset) damaged("it is cut short");
  while (count > 0) {
    const ssize_t got = pread(fd_.get(), to, count, static_cast<off_t>(offset));
    if (got == 0) damaged("it shrank while it was read");
    if (got < 0 && errno != EINTR) throw_errno("read", path_);
    if (got < 0) continue;
    to += got;
    offset += got;
    count -= got;
  }
}

std::string ZipReader::read_at(uint64_t offset, size_t count) const {
  std::string bytes(count, '\0');
  read_at(offset, bytes.data(), count);
  return bytes;
}

ZipReader::Directory ZipReader::find_directory() {
  const size_t tail_size = std::min<uint64_t>(file_size_, zip::kEndSize + 0xFFFF);
  const std::string tail = read_at(file_size_ - tail_size, tail_size);
  const size_t at = tail_size < zip::kEndSize ? std::string::npos
                                              : tail.rfind(zip::kEnd, tail_size - zip::kEndSize);
  if (at == std::string::npos) {
    if (file_size_ >= 4 && read_at(0, 4) == zip::kLocalHeader) damaged("it is cut short");
    throw InputError(path_.string() + " is not a ZIP file", "download or build it again");
  }
  const std::string_view end = std::string_view(tail).substr(at);
  const uint64_t end_size = zip::kEndSize + number_at(end, 20, 2);
  if (end_size > end.size()) damaged("it is cut short");
  stray_bytes_ = end.size() - end_size;

  Directory directory{number_at(end, 10, 2), number_at(end, 12, 4), number_at(end, 16, 4)};
  uint64_t directory_end = file_size_ - end.size();
  constexpr size_t kZip64Size = zip::kEnd64Size + zip::kEnd64LocatorSize;
  if (directory_end >= kZip64Size) {
    const std::string end64 = read_at(directory_end - kZip64Size, kZip64Size);
    if (end64.starts_with(zip::kEnd64) && end64.substr(zip::kEnd64Size, 4) == zip::kEnd64Locator) {
      directory = {number_at(end64, 32, 8), number_at(end64, 40, 8), number_at(end64, 48, 8)};
      directory_end -= kZip64Size;
    }
  }
  if (directory.size > directory_end || directory.offset > directory_end - directory.size) {
    damaged("its directory lies outside the file");
  }
  if (directory.count > directory.size / zip::kCentralHeaderSize) {
    damaged("it claims more members than its directory can hold");
  }
  if (directory.count > kMaxMembers) over_limit(fmt::format("has over {} members", kMaxMembers));
  if (directory.size > kMaxDirectorySize) {
    over_limit("has a directory of more than " + format_size(kMaxDirectorySize));
  }
  directory.shift = directory_end - directory.size - directory.offset;
  directory.offset += directory.shift;
  return directory;
}

void ZipReader::read_directory(const Directory& directory) {
  const std::string bytes = read_at(directory.offset, directory.size);
  std::string_view rest = bytes;
  members_.reserve(directory.count);
  while (members_.size() < directory.count) {
    if (rest.size() < zip::kCentralHeaderSize || !rest.starts_with(zip::kCentralHeader)) {
      damaged("its directory cannot be read");
    }
    const size_t name_size = number_at(rest, 28, 2);
    const size_t extra_size = number_at(rest, 30, 2);
    const size_t comment_size = number_at(rest, 32, 2);
    const size_t size = zip::kCentralHeaderSize + name_size + extra_size + comment_size;
    if (size > rest.size()) damaged("its directory is cut short");
    ZipMember& member = members_.emplace_back();
    member.name = rest.substr(zip::kCentralHeaderSize, name_size);
    member.flags = number_at(rest, 8, 2);
    member.method = number_at(rest, 10, 2);
    member.modified = number_at(rest, 12, 4);
    member.crc = number_at(rest, 16, 4);
    member.packed_size = number_at(rest, 20, 4);
    member.size = number_at(rest, 24, 4);
    member.mode = number_at(rest, 40, 2);
    member.header_offset = number_at(rest, 42, 4);
    member.has_comment = comment_size > 0;
    if (!widen(rest.substr(zip::kCentralHeaderSize + name_size, extra_size),
               {&member.size, &member.packed_size, &member.header_offset}, member.repeats_zip64)) {
      damaged(member, "lacks its ZIP64 sizes");
    }
    if (member.header_offset > file_size_) damaged(member, "lies outside the file");
    member.header_offset += directory.shift;
    if (member.size > kMaxUnpackedSize - unpacked_size_) {
      over_limit("unpacks to more than " + format_size(kMaxUnpackedSize));
    }
    unpacked_size_ += member.size;
    rest.remove_prefix(size);
  }
  // Readers that go by the size and by the count would see different files.
  if (!rest.empty()) damaged("its directory holds more than it counts");
}

void ZipReader::read_local_header(ZipMember& member) const {
  const std::string header =
      read_at(member.header_offset, zip::kLocalHeaderSize + member.name.size());
  if (!header.starts_with(zip::kLocalHeader)) damaged(member, "is not where the directory says");
  if (number_at(header, 26, 2) != member.name.size() || !header.ends_with(member.name)) {
    damaged(member, "has another name in its own header");
  }
  const std::string extra = read_at(member.header_offset + header.size(), number_at(header, 28, 2));
  member.data_offset = member.header_offset + header.size() + extra.size();
  uint64_t packed_size = number_at(header, 18, 4);
  uint64_t size = number_at(header, 22, 4);
  const bool complete = widen(extra, {&size, &packed_size}, member.repeats_zip64);
  const bool same_sizes = complete && size == member.size && packed_size == member.packed_size &&
                          number_at(header, 14, 4) == member.crc;
  member.flags |= number_at(header, 6, 2) & zip::kDataDescriptor;
  member.headers_differ = number_at(header, 8, 2) != member.method ||
                          (!same_sizes && (member.flags & zip::kDataDescriptor) == 0);
}

// Members that share bytes are how a small file unpacks to a huge one.
void ZipReader::place_members(uint64_t directory_offset) {
  uint64_t end = 0;
  bool descriptor_follows = false;
  const auto skip_to = [&](uint64_t offset) {
    if (!descriptor_follows || !is_descriptor_size(offset - end)) stray_bytes_ += offset - end;
  };
  const auto earlier = [](const auto& a, const auto& b) {
    return a.header_offset < b.header_offset;
  };
  for (const uint32_t index : order_of(members_, earlier)) {
    ZipMember& member = members_[index];
    if (member.header_offset < end) damaged(member, "overlaps another member");
    skip_to(member.header_offset);
    read_local_header(member);
    if (member.data_offset > directory_offset ||
        member.packed_size > directory_offset - member.data_offset) {
      damaged(member, "runs into the directory");
    }
    end = member.data_offset + member.packed_size;
    descriptor_follows = (member.flags & zip::kDataDescriptor) != 0;
  }
  skip_to(directory_offset);
}

const ZipMember* ZipReader::find(std::string_view name) const {
  const auto after =
      std::upper_bound(by_name_.begin(), by_name_.end(), name,
                       [&](std::string_view key, uint32_t i) { return key < members_[i].name; });
  if (after == by_name_.begin() || members_[after[-1]].name != name) return nullptr;
  return &members_[after[-1]];
}

void ZipReader::unpack(const ZipMember& member, size_t piece_size,
                       const Inflater::Take& take) const {
  const bool encrypted = (member.flags & zip::kEncrypted) != 0;
  if (encrypted || (member.method != zip::kStored && member.method != zip::kDeflated)) {
    throw InputError(
        fmt::format("{}: {} is {}", path_.string(), printable(member.name),
                    encrypted ? "encrypted" : fmt::format("packed by method {}", member.method)),
        "pack it again with plain deflate");
  }
  std::string input(std::min<uint64_t>(member.packed_size, piece_size), '\0');
  uint64_t consumed = 0;
  const auto next_input = [&] {
    throw_if_interrupted();
    const size_t count = std::min<uint64_t>(member.packed_size - consumed, input.size());
    read_at(member.data_offset + consumed, input.data(), count);
    consumed += count;
    return std::string_view(input.data(), count);
  };
  if (member.method == zip::kStored || member.packed_size == 0) {
    while (consumed < member.packed_size && take(next_input())) {
    }
    return;
  }
  // One byte more than is declared, so that a longer stream shows.
  Inflater inflater(std::min<uint64_t>(member.size + 1, piece_size));
  auto status = Inflater::Status::needs_input;
  while (status == Inflater::Status::needs_input && consumed < member.packed_size)
    status = inflater.feed(next_input(), take);
  require_inflated(member, status);
}

void ZipReader::require_inflated(const ZipMember& member, Inflater::Status status) const {
  if (status == Inflater::Status::damaged) damaged(member, "cannot be inflated");
  if (status == Inflater::Status::needs_input) damaged(member, "is cut short");
}

void ZipReader::check(const ZipMember& member, const Sink& sink,
                      const std::function<void(const Inflater::Take&)>& produce) const {
  uint64_t size = 0;
  uint32_t crc = 0;
  produce([&](std::string_view piece) {
    size += piece.size();
    if (size > member.size) damaged(member, "is longer than its header says");
    crc = crc32_gzip_refl(crc, reinterpret_cast<const unsigned char*>(piece.data()), piece.size());
    sink(piece);
    return true;
  });
  if (size < member.size) damaged(member, "is shorter than its header says");
  if (crc != member.crc) damaged(member, "fails its CRC check");
}

void ZipReader::read(const ZipMember& member, const Sink& sink) const {
  check(member, sink, [&](const Inflater::Take& take) { unpack(member, kPieceSize, take); });
}

void ZipReader::read_ahead(const ZipMember& member, unsigned threads, const Sink& sink) const {
  if (threads == 0 || member.packed_size == 0 || member.method != zip::kDeflated ||
      (member.flags & zip::kEncrypted) != 0) {
    return read(member, sink);
  }
  const DeflateStream stream{member.packed_size, member.size,
                             [&](uint64_t offset, char* to, size_t count) {
                               throw_if_interrupted();
                               read_at(member.data_offset + offset, to, count);
                             }};
  check(member, sink, [&](const Inflater::Take& take) {
    require_inflated(member, inflate_ahead(stream, threads, take).status);
  });
}

std::string ZipReader::read_small(const ZipMember& member, uint64_t limit) const {
  if (member.size > limit) {
    over_limit(fmt::format("has more than {} in {}", format_size(limit), printable(member.name)));
  }
  std::string bytes;
  bytes.reserve(member.size);
  read(member, [&](std::string_view piece) { bytes += piece; });
  return bytes;
}

std::string ZipReader::read_start(const ZipMember& member, size_t count) const {
  count = std::min<uint64_t>(count, member.size);
  std::string bytes;
  unpack(member, std::clamp<size_t>(count, 1024, kPieceSize), [&](std::string_view piece) {
    bytes += piece.substr(0, count - bytes.size());
    return bytes.size() < count;
  });
  return bytes;
}

}  // namespace km
