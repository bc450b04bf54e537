#include "objects/fatbin.hpp"

#include "base/compress.hpp"

namespace km {
namespace {

using Packing = FatbinEntry::Packing;

constexpr uint32_t kMagic = 0xba55ed50;
constexpr size_t kContainerHeader = 16;
constexpr size_t kEntryHeader = 64;
constexpr size_t kMostImages = 1024;

constexpr uint64_t kLz4 = 0x2000;
constexpr uint64_t kZstd = 0x8000;
constexpr uint64_t kThisArchOnly = 0x100000;
constexpr uint64_t kFamily = 0x200000;

FatbinEntry parse_entry(const ByteReader& read, std::string_view header, std::string_view body) {
  const auto kind = read.at<uint16_t>(header, 0);
  const auto flags = read.at<uint64_t>(header, 40);
  FatbinEntry entry{.stored = body, .size = body.size()};
  if (kind == 1) entry.kind = FatbinEntry::Kind::ptx;
  if (kind == 2) entry.kind = FatbinEntry::Kind::cubin;
  entry.arch.number = read.at<int32_t>(header, 28);
  if (entry.arch.number < 10 || entry.arch.number > 999) read.fail();
  if (kind == 1) entry.ptx_version = {read.at<uint16_t>(header, 26), read.at<uint16_t>(header, 24)};
  if ((flags & kThisArchOnly) != 0) entry.arch.suffix = 'a';
  if ((flags & kFamily) != 0) entry.arch.suffix = 'f';
  // LTO code is packed in a way of its own.
  if ((flags & (kLz4 | kZstd)) != 0 && entry.kind != FatbinEntry::Kind::other) {
    entry.packing = (flags & kZstd) != 0 ? Packing::zstd : Packing::lz4;
    entry.stored = read.slice(body, 0, read.at<uint32_t>(header, 16));
    entry.size = read.at<uint64_t>(header, 56);
  }
  return entry;
}

}  // namespace

std::string FatbinEntry::name() const {
  return (kind == FatbinEntry::Kind::cubin ? "sm_"
          : kind == FatbinEntry::Kind::ptx ? "compute_"
                                           : "lto_") +
         arch.code();
}

std::string FatbinEntry::payload() const {
  std::optional<std::string> bytes = packing == Packing::zstd  ? unpack_zstd(stored, size)
                                     : packing == Packing::lz4 ? unpack_lz4(stored, size)
                                                               : std::string(stored);
  if (!bytes) throw Error(fmt::format("the compressed device code for {} is damaged", name()));
  if (kind == FatbinEntry::Kind::ptx) bytes->resize(bytes->find_last_not_of('\0') + 1);
  return std::move(*bytes);
}

void for_each_fatbin(std::string_view bytes, const std::string& name,
                     const std::function<void(const Fatbin&)>& visit) {
  const ByteReader read(fmt::format("the device code in {} is damaged, or is not a fatbin", name));
  // The linker pads between containers.
  for (size_t at = 0; (at = bytes.find_first_not_of('\0', at)) != std::string_view::npos;) {
    const auto start = read.at<uint16_t>(bytes, at + 6);
    if (read.at<uint32_t>(bytes, at) != kMagic || start < kContainerHeader) read.fail();
    std::string_view rest = read.slice(bytes, at + start, read.at<uint64_t>(bytes, at + 8));
    at += start + rest.size();
    Fatbin entries;
    while (!rest.empty()) {
      const std::string_view header = read.slice(rest, 0, read.at<uint32_t>(rest, 4));
      if (header.size() < kEntryHeader || entries.size() == kMostImages) read.fail();
      const std::string_view body = read.slice(rest, header.size(), read.at<uint64_t>(header, 8));
      entries.push_back(parse_entry(read, header, body));
      rest.remove_prefix(header.size() + body.size());
    }
    visit(entries);
  }
}

std::string_view find_fatbin(std::string_view bytes, size_t search) {
  constexpr std::string_view kStart("\x50\xed\x55\xba\x01\x00\x10\x00", 8);
  const std::string_view window = bytes.substr(0, search + kStart.size() - 1);
  for (size_t at = 0; (at = window.find(kStart, at)) != std::string_view::npos; ++at) {
    if (bytes.size() - at < kContainerHeader + kEntryHeader) break;
    const auto size = ByteReader("").at<uint64_t>(bytes, at + kStart.size());
    if (size >= kEntryHeader && size <= bytes.size() - at - kContainerHeader)
      return bytes.substr(at, kContainerHeader + size);
  }
  return {};
}

std::vector<FatbinEntry> parse_fatbin(std::string_view bytes, const std::string& name) {
  std::vector<FatbinEntry> entries;
  for_each_fatbin(bytes, name, [&](const Fatbin& fatbin) { append(entries, fatbin); });
  return entries;
}

bool is_fatbin_section(std::string_view name) {
  return is_one_of(name, {".nv_fatbin", "__nv_relfatbin"});
}

std::vector<FatbinEntry> fatbin_entries(const ElfFile& elf, const std::string& name) {
  std::vector<FatbinEntry> entries;
  for (const ElfFile::Section& section : elf.sections()) {
    if (is_fatbin_section(section.name)) append(entries, parse_fatbin(section.data, name));
  }
  return entries;
}

}  // namespace km
