#include "cli/commands.hpp"
#include "cli/shared_flags.hpp"
#include "dropin/drop_in.hpp"

namespace km::cli {
namespace {

struct Options : CellOptions {
  WheelOptions wheel;
  DropInOptions drop_in;
};

}  // namespace

void add_wheel(Subcommand root) {
  const auto options = std::make_shared<Options>();
  WheelOptions& own = options->wheel;
  const Subcommand command =
      root.command("wheel", "Build every cell into an audited wheel", options->matrix.json,
                   [=] { return build_any_wheels(*options, options->wheel, options->drop_in); });
  add_matrix_flags(command, *options, true);
  command
      .option("--out", own.out,
              "Where wheels go (default: DIR/dist; with no manifest, ./dist; editable ones, "
              "DIR/.kernmill-editable)")
      .value_name("DIR");
  command
      .option("--platform", own.platform,
              "The tag without its CPU (default: manylinux_2_28; with a host toolchain, linux)")
      .value_name("TAG");
  command.option("--max-size", own.max_size, "Fail if a wheel is larger, like 100M")
      .value_name("SIZE");
  command.flag("--variant-wheels", own.variant_wheels, "Also write PEP 825 variants");
  command.flag("--dry-run", own.dry_run, "List the wheels; fetch and compile nothing");
  command.flag("--metadata-only", own.metadata_only, "Write only the wheel's .dist-info folder")
      .excludes("--dry-run");
  command.flag("--editable", options->build.editable,
               "Put the binaries into the source tree, and point the wheel at it");
  DropInOptions& drop_in = options->drop_in;
  command.list("-C,--config-setting", drop_in.settings, "No manifest: a setting for its backend")
      .value_name("KEY=VALUE");
  command.list("--with", drop_in.requirements, "No manifest: another build requirement")
      .value_name("REQUIREMENT");
  command.option("--copy-from", drop_in.copy_from, "No manifest: a folder above that it needs")
      .value_name("DIR");
  command.list("--allow", drop_in.allow, "No manifest: audit codes that are no error")
      .value_name("CODE");
  add_release_flags(command, own.release);
  add_build_flags(command, options->build);
  const Flag prebuilt =
      command
          .option("--prebuilt", own.prebuilt,
                  "Compile nothing, and pack what `export cmake` projects have installed there")
          .value_name("DIR");
  for (const char* other :
       {"--dry-run", "--metadata-only", "--editable", "--shard", "--verify", "--debug"})
    prebuilt.excludes(other);
}

}  // namespace km::cli
