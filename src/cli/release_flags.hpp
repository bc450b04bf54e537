#pragma once

#include "cli/grammar.hpp"
#include "project/release.hpp"

namespace km::cli {

// For every command that works out the project's version.
inline void add_release_flags(Subcommand command, ReleaseOverrides& overrides) {
  command
      .option("--release-version", overrides.version, "Use this version, whatever the rules give")
      .value_name("VERSION");
  command.option("--release-date", overrides.date, "For versions that hold one (default: today)")
      .value_name("YYYYMMDD");
  command.option("--release-commit", overrides.commit, "For versions that hold one (default: HEAD)")
      .value_name("SHA");
  command.option("--release-branch", overrides.branch, "For versions by branch (default: this one)")
      .value_name("NAME");
}

}  // namespace km::cli
