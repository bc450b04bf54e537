#include "cli/commands.hpp"

namespace km::cli {

void add_retag(Subcommand /*root*/) {}

}  // namespace km::cli
