// The command line of Hugging Face's kernel-builder, served by kernmill's own commands.
#pragma once

#include "cli/grammar.hpp"

namespace km::cli {

inline constexpr const char* kBuilderName = "kernel-builder";

// Lists it among kernmill's commands.
void add_kernel_builder(Subcommand root);
// `args` starts with the program's name.
int run_builder(Strings args);

// What the last of the words may become: one on each line, with its help after a tab.
std::string completion_rows(const Subcommand& root, const Strings& words);
std::string complete_builder(const Strings& words);

}  // namespace km::cli
