#include "audit/wheel_faults.hpp"
#include "base/error.hpp"
#include "pypack/wheel_layout.hpp"
#include "pypack/wheel_record.hpp"

namespace km {
namespace {

constexpr const char* kRepack = "after any change to a wheel's files, pack it with `wheel pack`";
constexpr WheelRule kMalformed{"wheel-record", "is not CSV of path, hash and size", kRepack};
constexpr WheelRule kAbsent{"wheel-record", "lists files that the wheel does not have", kRepack};
constexpr WheelRule kUnlisted{"wheel-record", "leaves out files of the wheel", kRepack};
constexpr WheelRule kChanged{"wheel-record", "has the wrong hash or size for some files", kRepack};
constexpr WheelRule kBadHash{"wheel-record", "lacks a strong hash, or misspells it",
                             "write `sha256=` and the digest in URL-safe base64, without padding"};
constexpr WheelRule kOtherHash{
    "not-checked", "has hashes other than SHA-256, which are not compared", "use SHA-256"};

bool is_url_safe(std::string_view digest) {
  return std::all_of(digest.begin(), digest.end(),
                     [](char c) { return is_word_char(c) || c == '-'; });
}

void check_row(const RecordRow& row, const ZipMember& member, const std::string& digest,
               const std::string& file, WheelFaults& faults) {
  const std::string expected = record_hash(digest);
  if (!row.size.empty() && parse_number(row.size) != member.size) {
    faults.add(kChanged, file,
               fmt::format("{} has {} bytes, not {}", row.path, member.size, row.size));
  } else if (starts_with_any(row.hash, {"sha384=", "sha512=", "sha3_", "blake2"})) {
    faults.add(kOtherHash, file, row.path);
  } else if (!row.hash.starts_with("sha256=") || row.hash.size() != expected.size() ||
             !is_url_safe(row.hash.substr(row.hash.find('=') + 1))) {
    faults.add(kBadHash, file, fmt::format("{} has `{}`", row.path, row.hash));
  } else if (row.hash != expected) {
    faults.add(kChanged, file, fmt::format("{} has {}, not {}", row.path, expected, row.hash));
  }
}

}  // namespace

void check_record(const WheelFile& wheel, const ZipMember& record, WheelFaults& faults) {
  const std::vector<ZipMember>& members = wheel.zip.members();
  std::vector<bool> listed(members.size());
  RecordParser parser([&](const RecordRow& row) {
    const ZipMember* member = wheel.zip.find(row.path);
    if (member == nullptr) return faults.add(kAbsent, record.name, row.path);
    listed[member - members.data()] = true;
    const std::string& digest = wheel.digest_of(*member);
    if (member == &record || member->is_folder() || digest.empty()) return;
    check_row(row, *member, digest, record.name, faults);
  });
  try {
    wheel.zip.read(record, [&](std::string_view piece) { parser.feed(piece); });
    parser.finish();
  } catch (const Error& error) {
    return faults.add(kMalformed, record.name, error.what());
  }
  for (const ZipMember& member : members) {
    if (member.is_folder() || is_record_signature(member.name, wheel.dist_info)) continue;
    if (!listed[wheel.zip.find(member.name) - members.data()]) {
      faults.add(kUnlisted, record.name, member.name);
    }
  }
}

}  // namespace km
