#pragma once

#include "cli/grammar.hpp"
#include "pipeline/options.hpp"
#include "project/release.hpp"

namespace km::cli {

// For every command that has cells. One that compiles nothing still accepts `-j`, `-k` and
// `--plain`, so that one set of flags serves every command.
void add_matrix_flags(Subcommand command, CellOptions& options, bool compiles = false);
// The rest of BuildOptions, but for `--out`.
void add_build_flags(Subcommand command, BuildOptions& options);
void add_shared_cache_flags(Subcommand command, SharedCacheOptions& options);
// For every command that works out the project's version.
void add_release_flags(Subcommand command, ReleaseOverrides& overrides);

}  // namespace km::cli
