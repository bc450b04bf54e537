// The digests in a variant's metadata.json.
#pragma once

#include <functional>
#include <map>

#include "base/text.hpp"

namespace km {

// Python writes it beside the sources at any time, so it is never shipped, fetched or verified.
bool is_bytecode(std::string_view path);
// False for metadata.json, its signature and bytecode.
bool needs_digest(std::string_view path);

// "x is changed", "x is not listed" or "x is missing" for each file that differs from `expected`.
Strings digest_faults(std::map<std::string, std::string> expected, const Strings& files,
                      const std::function<std::string(const std::string&)>& digest_of);

}  // namespace km
