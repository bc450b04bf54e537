// A wheel as a file: its name, layout, RECORD and metadata, and what PyPI would refuse.
#pragma once

#include <map>

#include "audit/finding.hpp"
#include "base/zip_reader.hpp"
#include "pypack/core_metadata.hpp"
#include "pypack/wheel_name.hpp"

namespace km {

// `sha256_by_member` is in the order of `zip.members()`. An empty digest is that of a member that
// could not be read, which the caller reports. Whatever is wrong with the wheel is a finding.
void check_wheel(const fs::path& wheel, const ZipReader& zip, const Strings& sha256_by_member,
                 Findings& findings);

// What the parts of `check_wheel` share.
struct WheelRule {
  const char* code;
  const char* message;
  const char* fix;
};

// Makes one finding of all that breaks a rule in a file, however much that is.
class WheelFaults {
 public:
  // `file` is empty for the whole wheel. Both texts may hold any bytes.
  void add(const WheelRule& rule, std::string_view file, std::string_view evidence);
  void move_to(Findings& findings);

 private:
  struct Tally {
    size_t index = 0;
    size_t count = 0;
  };
  Findings findings_;
  std::map<std::pair<const WheelRule*, std::string>, Tally> tallies_;
};

struct WheelFile {
  const ZipReader& zip;
  const Strings& digests;
  std::optional<WheelName> name;
  std::string dist_info;  // empty if there is none

  std::string info_path(std::string_view leaf) const {
    return fmt::format("{}/{}", dist_info, leaf);
  }
  // Empty if the member is damaged.
  const std::string& digest_of(const ZipMember& member) const {
    return digests.at(&member - zip.members().data());
  }
};

// Paths, links, the .data folder, and native code where pure Python belongs.
void check_members(const WheelFile& wheel, WheelFaults& faults);
// For a wheel whose WHEEL says `Root-Is-Purelib: true`.
void check_pure_root(const WheelFile& wheel, WheelFaults& faults);
void check_record(const WheelFile& wheel, const ZipMember& record, WheelFaults& faults);
// What installers need of METADATA.
void check_metadata(const CoreMetadata& metadata, const std::string& file, WheelFaults& faults);
// What only PyPI minds.
void check_file_for_pypi(const WheelFile& wheel, std::string_view file_name, WheelFaults& faults);
void check_metadata_for_pypi(const WheelFile& wheel, const CoreMetadata& metadata,
                             WheelFaults& faults);

}  // namespace km
