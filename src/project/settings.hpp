#pragma once

#include "formats/document.hpp"

namespace km {

// `[tool.kernmill.wheel]`.
struct WheelSettings {
  bool tag_each_python = false;
  std::string platform;  // without the CPU; empty for the toolchain's own
  Strings before_pack;
  std::optional<Strings> native_files;  // patterns, which may hold "{arch}"
  std::optional<uint64_t> max_size;
  bool variant_wheels = false;
  Strings python_only;  // backends; "" for all that are not compiled
  Value origin;         // for messages
};

WheelSettings parse_wheel_settings(const Value& table);
// The frameworks that wheels require only as the project itself does.
Strings own_requirements(const Value& table);

// "linux" or "manylinux_2_N". Anything else throws an InputError about `where`.
std::string checked_platform(const std::string& text, const std::string& where);

struct Project;

// Adds `[tool.kernmill]` of a pyproject.toml to `project`, and finds its targets' sources.
void apply_settings(const Value& pyproject, Project& project);

}  // namespace km
