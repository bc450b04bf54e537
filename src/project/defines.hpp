// The macros that a project's sources are compiled with, as `-D` flags.
#pragma once

#include "project/project.hpp"

namespace km {

// For the library of a build.toml. `variant` needs only its framework, backend and stable ABI.
Strings library_defines(const Variant& variant, const std::string& id);
// `cuda` says whether the target is built with the toolkit.
Strings target_defines(const TargetSpec& target, bool cuda);

// What `.cu` files get as well.
Strings library_device_defines(Framework framework);
Strings target_device_defines(const TargetSpec& target);

}  // namespace km
