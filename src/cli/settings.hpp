// Values from flags and the environment, as people type them.
#pragma once

#include "cli/options.hpp"
#include "project/project.hpp"

namespace km::cli {

// Each value may itself be a list, divided by commas, semicolons or blanks.
Strings split_values(const Strings& values);
Axes parse_axes(const MatrixOptions& options);
// `name` is the flag or variable, for the message.
uint64_t size_setting(const std::string& text, std::string_view name);

fs::path cache_dir();
uint64_t cache_limit();

// Results go to stdout, and nothing else does.
void print(std::string_view text);

}  // namespace km::cli
