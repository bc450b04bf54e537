#include "cli/commands.hpp"
#include "cli/shared_flags.hpp"
#include "pipeline/variant_build.hpp"

namespace km::cli {
void add_build(Subcommand root) {
  const auto options = std::make_shared<CellOptions>();
  const Subcommand command =
      root.command("build", "Build every cell into the Hub layout", options->matrix.json,
                   [=] { return build_variants(*options); });
  add_matrix_flags(command, *options, true);
  command.option("--out", options->build.out, "Where variants go (default: DIR/build)")
      .value_name("DIR");
  add_build_flags(command, options->build);
}

}  // namespace km::cli
