#include "package/retag.hpp"

#include <future>

#include "audit/report.hpp"
#include "base/console.hpp"
#include "base/error.hpp"
#include "cli/commands.hpp"
#include "package/own_outputs.hpp"
#include "pipeline/settings.hpp"

namespace km::cli {
namespace {

struct RetagOptions {
  std::string wheel;
  TagChanges changes;
  Strings local_versions;
  std::string out;
  bool no_check = false;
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

void require_true_tags(const fs::path& wheel, const Retagging& plan) {
  const Findings findings = check_new_tags(wheel, plan.from, plan.to, cache_dir());
  if (findings.empty()) return;
  for (const Finding& finding : findings) {
    console::print(finding_text(finding, {.kind = Artifact::Kind::wheel}));
  }
  throw Error(fmt::format("{} would not meet its tags", plan.file_name),
              "choose tags that its binaries meet, or write it anyway with --no-check");
}

void write(const ZipReader& wheel, const Retagging& plan, const fs::path& path, bool check) {
  AtomicFile::sweep(path.parent_path());
  ZipWriter zip(path);
  auto copied = std::async(std::launch::async, [&] { write_retagged(wheel, plan, zip); });
  if (check) require_true_tags(wheel.path(), plan);
  copied.get();
  zip.commit();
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
  const bool check = !options.no_check && promises_more(plan.from, plan.to);
  if (is_input) {
    console::print(options.wheel + " has these tags and this version already");
  } else {
    claim_wheel(path, wheel_builder(wheel.path()));
    write(wheel, plan, path, check);
  }
  if (!options.json) {
    print(path.string());
    return 0;
  }
  print(to_json(Value::table()
                    .set("format", 1)
                    .set("path", fs::absolute(path).lexically_normal().string())
                    .set("written", !is_input)
                    .set("checked", check)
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
  command.flag("--no-check", options->no_check, "Do not hold the binaries to the new tags");
}

}  // namespace km::cli
