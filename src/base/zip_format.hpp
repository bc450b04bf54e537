// What the reader and the writer of ZIP files share.
#pragma once

#include "base/text.hpp"

namespace km {
namespace zip {

constexpr std::string_view kLocalHeader = "PK\3\4";
constexpr std::string_view kCentralHeader = "PK\1\2";
constexpr std::string_view kEnd = "PK\5\6";
constexpr std::string_view kEnd64 = "PK\6\6";
constexpr std::string_view kEnd64Locator = "PK\6\7";
constexpr size_t kLocalHeaderSize = 30;
constexpr size_t kCentralHeaderSize = 46;
constexpr size_t kEndSize = 22;
constexpr size_t kEnd64Size = 56;
constexpr size_t kEnd64LocatorSize = 20;

constexpr uint16_t kStored = 0;
constexpr uint16_t kDeflated = 8;

constexpr uint16_t kEncrypted = 1 << 0;
constexpr uint16_t kDataDescriptor = 1 << 3;
constexpr uint16_t kUtf8Name = 1 << 11;

constexpr uint16_t kZip64Field = 1;
// In a size or an offset: the real one is in the ZIP64 field.
constexpr uint64_t kSeeZip64 = 0xFFFFFFFF;

}  // namespace zip

struct ZipMember {
  std::string name;  // as stored; see `printable`
  uint64_t size = 0;
  uint64_t packed_size = 0;
  uint32_t mode = 0;  // with the file type; 0 if the archive has none
  uint32_t crc = 0;
  uint32_t modified = 0;  // the DOS date, then the DOS time
  uint16_t method = zip::kStored;
  uint16_t flags = 0;
  uint64_t header_offset = 0;
  uint64_t data_offset = 0;

  // What readers forgive, and PyPI does not.
  bool has_comment = false;
  bool headers_differ = false;
  bool repeats_zip64 = false;

  bool is_folder() const { return name.ends_with('/'); }
  bool is_link() const { return (mode & 0170000) == 0120000; }
};

}  // namespace km
