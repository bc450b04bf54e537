// The verbs that build. As with Nix, `result` and `build` are in the current folder, wherever the
// project is.
#include "base/console.hpp"
#include "base/machine.hpp"
#include "cli/builder_verbs.hpp"
#include "package/own_outputs.hpp"
#include "pipeline/result_link.hpp"
#include "pipeline/settings.hpp"
#include "pipeline/variant_build.hpp"
#include "pipeline/workspace.hpp"
#include "project/source_tree.hpp"
#include "release/publish_files.hpp"
#include "testing/tester.hpp"

namespace km::cli {
namespace {

struct BuilderBuildFlags {
  std::string variant;
  NixFlags nix;
  UploadFlags upload;
  bool for_release = false;
};

bool is_job_count(const std::string& text) { return parse_number(text).value_or(-1) <= UINT32_MAX; }

// Nix gives an empty result, and no error, for a kernel that is not meant for this system.
bool is_for_other_systems(const PlannedProject& planned) {
  return planned.matrix.cells.empty() &&
         std::ranges::all_of(planned.matrix.left_out, [&](const LeftOut& entry) {
           const std::string backend = split(entry.name, " ")[0];
           return backend == "metal" || !planned.project.allows(backend, host_cpu() + "-linux");
         });
}

// With one variant, Nix leaves out the card and the benchmarks.
void build_bundle(const fs::path& dir, const BuilderBuildFlags& flags, const fs::path& out) {
  MatrixOptions matrix{.dirs = {dir}};
  if (flags.for_release) matrix = for_release(matrix, dir);
  if (!flags.variant.empty()) matrix.variants = {flags.variant};
  build_for_builder(matrix, flags.nix, out);
  if (!flags.variant.empty()) {
    fs::remove(out / "CARD.md");
  } else if (is_dir(dir / "benchmarks")) {
    SourceTree tree(fs::canonical(dir));
    for (const auto& [path, file] : tree.choose("benchmarks", {.table = ""}))
      write_file(out / path, read_file(dir / path));
  }
}

fs::path build_result(const fs::path& dir, const BuilderBuildFlags& flags) {
  read_manifest(dir);
  ResultLink result(fs::current_path());
  build_bundle(dir, flags, result.staged());
  return result.commit();
}

void build_and_copy(const fs::path& dir, const BuilderBuildFlags& flags) {
  read_manifest(dir);
  const fs::path build = fs::current_path() / "build";
  const ScratchDir scratch(build);
  const fs::path staged = scratch.path() / "new";
  build_bundle(dir, flags, staged);
  Strings variants = folder_entries(staged);
  std::erase_if(variants, [](auto& name) { return is_one_of(name, {"CARD.md", "benchmarks"}); });
  const auto card = try_read_file(staged / "CARD.md");
  // Replacing upstream's variants is what this verb is for.
  for (const std::string& name : variants) claim_variant(build / name, true);
  if (card) claim_card(build, *card, true);
  put_card(build, card);
  for (const std::string& name : variants) swap_in(staged / name, build / name);
  for (const std::string& name : list_files(staged / "benchmarks"))
    write_file(build / "benchmarks" / name, read_file(staged / "benchmarks" / name));
}

void build_and_upload(const fs::path& dir, BuilderBuildFlags flags) {
  flags.for_release = true;
  check_upload(flags.upload, dir);
  upload_variants(flags.upload, dir, build_result(dir, flags));
}

// The project as if each Torch needed a build of its own.
Project tied_to_each_torch(Project project) {
  if (project.framework == Framework::tvm_ffi) return project;
  project.framework = Framework::torch;
  project.stable_abi.clear();
  for (const std::string& backend : project.backends) {
    if (project.kernels_of(backend).empty())
      project.kernel.groups.push_back({.backend = backend, .files = {"none.cpp"}});
  }
  return project;
}

void list_variants(const fs::path& dir, bool arch) {
  const auto projects = plan_projects({.dirs = {dir}}, Product::hub);
  const PlannedProject& planned = projects.front();
  const Project project = arch ? tied_to_each_torch(planned.project) : planned.project;
  const Matrix matrix = plan_matrix(project, planned.table, planned.selection);
  for (const auto& [name, reason] : planned.matrix.left_out)
    console::print(fmt::format("not listing {}: {}", name, reason));
  for (const Cell& cell : matrix.cells) print(cell.name());
}

}  // namespace

unsigned jobs_for(const NixFlags& flags) {
  if (flags.max_jobs.empty() && flags.cores.empty()) return 0;
  const uint64_t product =
      parse_number(flags.max_jobs).value_or(1) * parse_number(flags.cores).value_or(1);
  return product == 0 ? available_cpus() : std::min<uint64_t>(product, available_cpus());
}

void add_nix_flags(Subcommand verb, NixFlags& flags) {
  verb.option("--max-jobs", flags.max_jobs, "Times --cores, the most steps at a time")
      .value_name("N")
      .accepts("a count", is_job_count);
  verb.option("--cores", flags.cores, "Times --max-jobs, the most steps at a time; 0 for all cores")
      .value_name("N")
      .accepts("a count", is_job_count);
  verb.flag("-L,--print-build-logs", flags.print_logs, "Show each step that runs, and why");
}

void build_for_builder(const MatrixOptions& matrix, const NixFlags& flags, const fs::path& out) {
  const auto projects = plan_projects(matrix, Product::hub);
  const PlannedProject& planned = projects.front();
  warn_of_flake(planned.project);
  make_dirs(out);
  if (is_for_other_systems(planned)) {
    for (const auto& [name, reason] : planned.matrix.left_out)
      console::warning(fmt::format("not building {}: {}", name, reason));
    return;
  }
  const BuildOptions build{
      .out = out, .jobs = jobs_for(flags), .explain = flags.print_logs, .print_paths = false};
  if (build.jobs > 0) console::print(fmt::format("{} at a time", count_of(build.jobs, "step")));
  if (build_variants({matrix, build}) != 0) throw Error("the build failed");
  if (planned.project.load_check) check_that_variants_load(planned.project.root, out);
}

void add_build_verbs(Subcommand root) {
  const auto flags = std::make_shared<BuilderBuildFlags>();
  const Subcommand build =
      add_folder_verb(root, "build", "Build, and link ./result to the variants",
                      [=](const fs::path& dir) { build_result(dir, *flags); });
  const Subcommand copy =
      add_folder_verb(root, "build-and-copy", "Build, and replace those variants in ./build",
                      [=](const fs::path& dir) { build_and_copy(dir, *flags); });
  const Subcommand upload =
      add_folder_verb(root, "build-and-upload", "Build into ./result, and upload that",
                      [=](const fs::path& dir) { build_and_upload(dir, *flags); });
  for (const Subcommand& verb : {build, upload})
    verb.option("--variant", flags->variant, "Only this variant").value_name("NAME");
  for (const Subcommand& verb : {build, copy, upload}) add_nix_flags(verb, flags->nix);
  add_upload_flags(upload, flags->upload);

  const auto arch = std::make_shared<bool>(false);
  add_folder_verb(root, "list-variants", "Print the variants that `build` makes",
                  [=](const fs::path& dir) { list_variants(dir, *arch); })
      .flag("--arch", *arch, "Name each Torch and CUDA, for noarch and stable-ABI kernels too");
}

}  // namespace km::cli
