#include "cli/commands.hpp"

namespace km::cli {

void add_test(Subcommand /*root*/) {}

}  // namespace km::cli
