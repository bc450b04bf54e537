#include "cli/commands.hpp"

namespace km::cli {

void add_audit(Subcommand /*root*/) {}

}  // namespace km::cli
