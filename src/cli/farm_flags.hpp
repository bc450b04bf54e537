// The flags that set a farm's variables.
#pragma once

#include "cli/grammar.hpp"

namespace km::cli {

void add_farm_flags(Subcommand command);
// For `cc`, whose other words are a compiler's. Returns those that follow the flags.
Strings take_farm_flags(Strings words);
// An error may quote the arguments, and one of those may be a farm's key.
std::string without_header_values(std::string message, const Strings& args);

}  // namespace km::cli
