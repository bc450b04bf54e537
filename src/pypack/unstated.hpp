// With `own-requirements`, a wheel's METADATA may accept a Torch that its binaries cannot load in.
// Its kernmill.json then has what they need, which is what audits, tests and the loader go by.
#pragma once

#include "base/zip_reader.hpp"
#include "pypack/core_metadata.hpp"

namespace km {

constexpr const char* kUnstatedKey = "unstated_requirements";

// `metadata` is the wheel's. Throws InputError for a damaged record.
CoreMetadata with_unstated_requirements(CoreMetadata metadata, const ZipReader& wheel);

}  // namespace km
