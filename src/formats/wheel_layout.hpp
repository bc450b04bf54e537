// Rules for the members of a wheel, which both its writer and its audit apply.
#pragma once

#include "base/text.hpp"

namespace km {

// PyPI refuses a file that unpacks to more than this, and to more than 50 times its size.
constexpr uint64_t kPypiRatioFrom = 64 << 20;
constexpr uint64_t kPypiMaxRatio = 50;

// Why a member of this name cannot be installed safely ("leaves its folder"), or empty.
std::string_view member_path_problem(std::string_view path);

// Those of `paths` that occur twice, or are also the folder of another.
Strings clashing_paths(std::vector<std::string_view> paths);

}  // namespace km
