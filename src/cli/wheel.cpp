#include "cli/commands.hpp"

namespace km::cli {

void add_wheel(Subcommand /*root*/) {}

}  // namespace km::cli
