// `create-pyproject` and `clean-pyproject`: the CMake export in place, with a setup.py that runs
// it.
#include <cstdio>
#include <iostream>

#include "base/console.hpp"
#include "base/embedded.hpp"
#include "base/hash.hpp"
#include "cli/builder_verbs.hpp"
#include "engine/step_cache.hpp"
#include "package/cmake_export.hpp"
#include "package/cmake_lists.hpp"
#include "pipeline/settings.hpp"
#include "testing/built.hpp"

namespace km::cli {
namespace {

struct PyprojectFlags {
  std::string target;
  bool force = false;
  bool dry_run = false;
  std::string unique_id;
  std::string commit;
  bool dirty = false;
};

constexpr const char* kPyprojectTemplate = "templates/builder_pyproject.toml";

bool is_id_suffix(const std::string& text) {
  return !text.empty() && std::ranges::all_of(text, is_word_char);
}

bool is_full_commit(const std::string& text) { return is_git_hash(lower(text)); }

fs::path target_folder(const fs::path& dir, const PyprojectFlags& flags) {
  if (flags.target.empty()) return dir;
  if (!is_dir(flags.target)) throw Error(flags.target + " is not a folder", "create it first");
  return fs::canonical(flags.target);
}

std::string setup_script(const Project& project, const fs::path& target) {
  // A noarch variant adds no requirement of its own.
  const auto packages = [](const Strings& depends) {
    return variant_named("torch-cpu", depends).requirements;
  };
  Value extras = Value::table();
  for (const auto& [backend, some] : project.dependencies) {
    if (!backend.empty() && !some.python.empty()) extras.set(backend, packages(some.python));
  }
  const bool tvm_ffi = project.framework == Framework::tvm_ffi;
  const bool tied = std::ranges::any_of(project.backends, [&](const std::string& backend) {
    return exported_variant(project, backend).framework == Framework::torch;
  });
  const Value kernel =
      Value::table()
          .set("module", project.module())
          .set("package", (project.root / project.python_dir()).lexically_relative(target).string())
          .set("framework", tvm_ffi ? "apache-tvm-ffi" : "torch")
          .set("compiled", project.framework != Framework::noarch)
          .set("tied", tied)
          .set("requires", packages(project.dependencies_of("").python))
          .set("extras", extras);
  return replace_all(embedded("templates/builder_setup.py.in"), "@KERNEL@", to_json(kernel));
}

void create_pyproject(const fs::path& dir, const PyprojectFlags& flags) {
  read_manifest(dir);
  const Project project = load_project(dir);
  StepCache cache(cache_dir());
  FileDigests& digests = cache.digests();
  ExportOptions options{.identity = identify(project, {}, digests),
                        .out = target_folder(dir, flags),
                        .copy_sources = false};
  Identity& identity = options.identity;
  if (!flags.unique_id.empty()) identity.unique = flags.unique_id;
  if (!flags.commit.empty()) {
    identity.commit = lower(flags.commit);
    identity.dirty = flags.dirty;
  }
  FileSet files = cmake_export(project, load_table(project.toolchain_table), options, digests);
  files["setup.py"] = packaged_text(setup_script(project, options.out));
  for (const auto& [path, file] : files) {
    if (flags.force || !fs::exists(options.out / path)) continue;
    throw Error(display_path(options.out / path) + " already exists; nothing was written",
                "pass --force to replace it");
  }
  write_export(options.out, files, false, flags.force, digests);
  // One that is there may hold [tool.kernmill], and setup.py works with any.
  if (!fs::exists(options.out / "pyproject.toml"))
    write_file(options.out / "pyproject.toml", embedded(kPyprojectTemplate));
  console::print(
      fmt::format("build it in {} with `python setup.py build_kernel`", options.out.string()));
}

bool user_agrees() {
  std::fputs("Delete them? [y/N] ", stderr);
  std::string answer;
  std::getline(std::cin, answer);
  throw_if_interrupted();
  return is_one_of(lower(trim(answer)), {"y", "yes"});
}

void clean_pyproject(const fs::path& dir, const PyprojectFlags& flags) {
  read_manifest(dir);
  const fs::path target = target_folder(dir, flags);
  Strings files = exported_files(target);
  if (try_read_file(target / "pyproject.toml") == embedded(kPyprojectTemplate))
    files.emplace_back("pyproject.toml");
  if (files.empty()) return console::print("there are no generated files in " + target.string());
  for (const std::string& file : files) print(display_path(target / file));
  if (flags.dry_run) return console::print("this was a dry run: nothing is deleted");
  if (!flags.force && !user_agrees()) return console::print("nothing is deleted");
  for (const std::string& file : files) remove_with_empty_folders(target, file);
  for (const std::string& file : files) {
    if (fs::exists(target / file))
      throw Error("cannot delete " + display_path(target / file), "check its folder's permissions");
  }
  console::print("deleted " + count_of(files.size(), "file"));
}

}  // namespace

void add_pyproject_verbs(Subcommand root) {
  const auto flags = std::make_shared<PyprojectFlags>();
  const Subcommand create =
      add_folder_verb(root, "create-pyproject", "Write CMake and setuptools files that build it",
                      [=](const fs::path& dir) { create_pyproject(dir, *flags); });
  const Subcommand clean =
      add_folder_verb(root, "clean-pyproject", "Delete the files that create-pyproject wrote",
                      [=](const fs::path& dir) { clean_pyproject(dir, *flags); });
  for (const Subcommand& verb : {create, clean})
    verb.option("TARGET_DIR", flags->target, "Where those files are (default: KERNEL_DIR)");
  create.flag("-f,--force", flags->force,
              "Replace files of the same names, but for pyproject.toml");
  create.option("--unique-id", flags->unique_id, "The end of the extension's id")
      .value_name("ID")
      .accepts("made of letters, digits and underscores", is_id_suffix);
  create.option("--kernel-sha", flags->commit, "The commit to record (default: git's)")
      .value_name("SHA")
      .accepts("a commit of 40 or 64 digits", is_full_commit);
  create.flag("--kernel-dirty", flags->dirty, "Record that --kernel-sha has uncommitted changes");
  clean.flag("-d,--dry-run", flags->dry_run, "Only list them");
  clean.flag("-f,--force", flags->force, "Do not ask");
  clean.option("--ops-id", flags->unique_id, "Not needed: no file's name depends on the id")
      .value_name("ID");
}

}  // namespace km::cli
