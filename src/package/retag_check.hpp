// Whether the tags that a wheel is to get are true of its binaries.
#pragma once

#include "audit/finding.hpp"
#include "base/files.hpp"
#include "pypack/wheel_name.hpp"

namespace km {

// Whether `to` claims anything that `from` does not. Only then is it worth unpacking the wheel.
bool promises_more(const WheelName& from, const WheelName& to);

// What is false of those further claims; what the old tags claimed is not judged again. Large
// binaries pass through `scratch`. Throws InputError if a member is damaged.
Findings check_new_tags(const fs::path& wheel, const WheelName& from, const WheelName& to,
                        const fs::path& scratch);

}  // namespace km
