#include "cli/commands.hpp"

namespace km::cli {

void add_sdist(Subcommand /*root*/) {}

}  // namespace km::cli
