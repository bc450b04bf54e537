// Each command declares its flags and its action, in a file of its own.
#pragma once

#include "cli/grammar.hpp"

namespace km::cli {

void add_init(Subcommand root);
void add_plan(Subcommand root);
void add_build(Subcommand root);
void add_launcher(Subcommand root);
void add_test(Subcommand root);
void add_audit(Subcommand root);
void add_doctor(Subcommand root);
void add_wheel(Subcommand root);
void add_sdist(Subcommand root);
void add_retag(Subcommand root);
void add_resolve(Subcommand root);
void add_download(Subcommand root);
void add_publish(Subcommand root);
void add_release_info(Subcommand root);
void add_ci(Subcommand root);
void add_export(Subcommand root);
void add_lock(Subcommand root);
void add_toolchain(Subcommand root);
void add_cache(Subcommand root);
void add_completions(Subcommand root);

// The whole program.
int run(int argc, char** argv);

}  // namespace km::cli
