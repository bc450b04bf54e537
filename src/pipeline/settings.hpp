// Values from flags and the environment, as people type them.
#pragma once

#include "pipeline/options.hpp"
#include "project/project.hpp"

namespace km {

// Each value may itself be a list, divided by commas, semicolons or blanks.
Strings split_values(const Strings& values);
Axes parse_axes(const MatrixOptions& options);
// Those of TORCH_CUDA_ARCH_LIST, if it is set.
Archs archs_from_environment();
// `name` is the flag or variable, for the message.
uint64_t size_setting(const std::string& text, std::string_view name);

// `given` unless that is 0, else what `variable` says, else the cores.
unsigned job_count(unsigned given, const char* variable = "MAX_JOBS");

fs::path cache_dir();
uint64_t cache_limit();

// Results go to stdout, and nothing else does.
void print(std::string_view text);

// Whether a matrix flag is given.
bool selects_cells(const MatrixOptions& matrix);

}  // namespace km
