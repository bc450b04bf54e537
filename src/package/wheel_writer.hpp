#pragma once

#include "base/zip_pack.hpp"
#include "pypack/wheel_name.hpp"

namespace km {

// {.name = "pkg/_C.so", .source = file, .executable = true} or {.name = "pkg/x.py", .text = code}
using WheelEntry = ZipEntry;

// Writes `folder / name.str()`, whole or not at all, and returns that path. `entries`, in any
// order, include METADATA and whatever else belongs under `name.dist_info()`; WHEEL and RECORD are
// added. The bytes depend only on the entries and on SOURCE_DATE_EPOCH. `threads` 0 is every CPU.
// Throws InputError for a path that is unsafe or used twice.
fs::path write_wheel(const fs::path& folder, const WheelName& name, std::vector<WheelEntry> entries,
                     unsigned threads = 0);

// The WHEEL file that `write_wheel` adds, for a .dist-info folder that is prepared beforehand.
std::string wheel_file_text(const WheelName& name);

}  // namespace km
