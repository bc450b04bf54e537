#include "package/retag.hpp"

#include "base/console.hpp"
#include "base/error.hpp"
#include "cli/commands.hpp"
#include "cli/settings.hpp"

namespace km::cli {
namespace {

struct RetagOptions {
  std::string wheel;
  TagChanges changes;
  Strings local_versions;
  std::string out;
  bool json = false;
};

TagChanges requested_changes(const RetagOptions& options) {
  TagChanges changes = options.changes;
  if (!options.local_versions.empty()) changes.local_version = options.local_versions.back();
  if (changes.python.empty() && changes.abi.empty() && changes.platform.empty() &&
      !changes.local_version) {
    throw InputError("retag was given nothing to change",
                     "add --python-tag, --abi-tag, --platform-tag or --local-version");
  }
  return changes;
}

fs::path output_folder(const RetagOptions& options) {
  if (options.out.empty()) return fs::path(options.wheel).parent_path();
  if (!is_dir(options.out) && (options.out.ends_with(".whl") || is_file(options.out))) {
    throw InputError(fmt::format("--out {} is not a folder", options.out),
                     "name a folder; the file's name follows from its tags");
  }
  return options.out;
}

int retag(const RetagOptions& options) {
  const TagChanges changes = requested_changes(options);
  const ZipReader wheel(options.wheel);
  const Retagging plan = plan_retagging(wheel, changes);
  const fs::path path = output_folder(options) / plan.file_name;
  std::error_code absent;
  const bool is_input = fs::equivalent(path, wheel.path(), absent);
  if (is_input && plan.changes_contents()) {
    throw InputError(fmt::format("the result would replace {}", options.wheel),
                     "choose another folder with --out");
  }
  if (is_input) {
    console::print(options.wheel + " has these tags and this version already");
  } else {
    write_retagged(wheel, plan, path);
  }
  if (!options.json) {
    print(path.string());
    return 0;
  }
  print(to_json(Value::table()
                    .set("format", 1)
                    .set("path", fs::absolute(path).lexically_normal().string())
                    .set("written", !is_input)
                    .set("version", plan.to.version.str())
                    .set("tags", plan.to.tags())));
  return 0;
}

}  // namespace

void add_retag(Subcommand root) {
  const auto options = std::make_shared<RetagOptions>();
  const Subcommand command =
      root.command("retag", "Copy a wheel with other tags or another local version", options->json,
                   [=] { return retag(*options); });
  command.option("wheel", options->wheel, "From any builder; it is left as it is")
      .value_name("WHEEL")
      .required();
  command
      .list("--python-tag", options->changes.python,
            "Like cp312 or py3; cp311.cp312 is two, +TAG adds one and -TAG removes one")
      .value_name("TAGS");
  command.list("--abi-tag", options->changes.abi, "Like abi3, cp312 or none").value_name("TAGS");
  command.list("--platform-tag", options->changes.platform, "Like manylinux_2_28_x86_64")
      .value_name("TAGS");
  command
      .list("--local-version", options->local_versions,
            "What follows the version's +, like cu128torch2.11; \"\" removes it")
      .value_name("LABEL");
  command.option("--out", options->out, "The folder to write into (default: the wheel's own)")
      .value_name("DIR");
}

}  // namespace km::cli
