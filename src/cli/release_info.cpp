#include "cli/commands.hpp"

namespace km::cli {

void add_release_info(Subcommand /*root*/) {}

}  // namespace km::cli
