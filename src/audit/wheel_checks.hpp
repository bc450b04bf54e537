// A wheel as a file: its name, layout, RECORD and metadata, and what PyPI would refuse.
#pragma once

#include "audit/finding.hpp"
#include "base/zip_reader.hpp"

namespace km {

// `sha256_by_member` is in the order of `zip.members()`. An empty digest is that of a member that
// could not be read, which the caller reports. Whatever is wrong with the wheel is a finding.
void check_wheel(const fs::path& wheel, const ZipReader& zip, const Strings& sha256_by_member,
                 Findings& findings);

}  // namespace km
