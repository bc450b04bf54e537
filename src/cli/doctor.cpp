#include "cli/commands.hpp"

namespace km::cli {

void add_doctor(Subcommand /*root*/) {}

}  // namespace km::cli
