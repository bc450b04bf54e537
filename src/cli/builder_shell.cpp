// `devshell` and `testshell`: a shell with the Python that `kernmill test` would take for a
// variant.
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/console.hpp"
#include "base/embedded.hpp"
#include "base/machine.hpp"
#include "cli/builder.hpp"
#include "cli/builder_verbs.hpp"
#include "compat/claims.hpp"
#include "pipeline/workspace.hpp"
#include "testing/tester.hpp"

namespace km::cli {
namespace {

struct ShellFlags {
  std::string variant;
  NixFlags nix;
};

struct ShellCell {
  MatrixOptions matrix;  // that gives the one cell
  std::string name;      // of a variant, which says what the Python must have
};

SuiteRun run_for(const std::string& name, const Project& project, const Suite& suite) {
  const std::string backend = variant_named(name, {}).claims.backend;
  const Built built = variant_named(name, project.dependencies_of(backend).python);
  SuiteRun suite_run = plan_runs({built}, {}, suite)[0];
  append_new(suite_run.requirements, {"kernels"});
  if (!suite_run.torch && project.framework != Framework::tvm_ffi) suite_run.torch.emplace();
  return suite_run;
}

// A name of `list-variants --arch` gives the versions for a noarch or stable-ABI kernel too.
ShellCell named_cell(const fs::path& dir, const std::string& name, const Project& project) {
  const auto variant = parse_variant(name);
  if (!variant || variant->framework != Framework::torch || project.framework == Framework::tvm_ffi)
    return {{.dirs = {dir}, .variants = {name}}, name};
  return {{.dirs = {dir},
           .torch = {variant->version.str()},
           .cuda = variant->cuda ? Strings{variant->cuda->str()} : Strings{},
           .backends = {variant->backend},
           .cpus = {variant->cpu}},
          name};
}

// That of the active Torch, which saves installing one. Else the best that can run here.
ShellCell default_cell(const fs::path& dir, const Suite& suite) {
  try {
    const MatrixOptions local{.dirs = {dir}, .local = true};
    const auto projects = plan_projects(local, Product::hub);
    if (const auto& cells = projects.front().matrix.cells; !cells.empty())
      return {local, cells[0].name()};
  } catch (const InputError&) {
    // There is no Torch, or none that the version table has.
  }
  const auto projects = plan_projects({.dirs = {dir}, .cpus = {host_cpu()}}, Product::hub);
  require_cells(projects);
  const std::string backend = local_gpu_archs().empty() ? "cpu" : "cuda";
  const Cell best = std::ranges::max(projects.front().matrix.cells, {}, [&](const Cell& cell) {
    const bool installs =
        !index_obstacle(run_for(cell.name(), *cell.project, suite), suite.torch_index);
    return std::tuple(installs, cell.variant.backend == backend, cell.variant.version);
  });
  return {{.dirs = {dir}, .variants = {best.name()}}, best.name()};
}

// What both shells start from. Installs the Python if none fits.
struct ShellSetting {
  ShellSetting(const fs::path& dir, const std::string& variant) : suite(read_suite(dir, {})) {
    const Project project = load_project(dir);
    cell = variant.empty() ? default_cell(dir, suite) : named_cell(dir, variant, project);
    projects = plan_projects(cell.matrix, Product::hub);
    if (projects.front().matrix.cells.empty()) require_cells(projects);
    TestOutcome outcome{suite.name, run_for(cell.name, project, suite)};
    if (const auto obstacle = machine_obstacle(outcome.suite_run.built, std::nullopt))
      outcome.why = *obstacle;
    else
      Tester(EnvChoice::automatic, false, {}).find_python(suite, outcome);
    if (!outcome.python) {
      throw Error(fmt::format("there is no shell for {}: {}", cell.name, outcome.why.reason),
                  outcome.why.hint);
    }
    python = *outcome.python;
  }

  Suite suite;
  ShellCell cell;
  std::list<PlannedProject> projects;
  Python python;
};

// On our terminal and in our process group, unlike `run`. Nix's is bash, which scripts expect.
void run_shell(const ShellSetting& setting, Environment env, const fs::path& kernels,
               const fs::path& work) {
  if (const std::string& repo_id = setting.suite.repo_id; !repo_id.empty()) {
    Strings entries = split(get_env("LOCAL_KERNELS"), ":");
    std::erase_if(entries, [&](const auto& entry) { return entry.starts_with(repo_id + "="); });
    entries.push_back(fmt::format("{}={}", repo_id, kernels.string()));
    env["LOCAL_KERNELS"] = join(entries, ":");
  }
  make_dirs(work / "verbs");
  fs::create_symlink(fs::canonical(own_program()), work / "verbs" / kBuilderName);
  prepend_path(env, "PATH", work / "verbs");
  Strings variables = assignments(env);
  std::string shell = isatty(STDIN_FILENO) != 0 ? get_env("SHELL") : "";
  if (shell.empty()) shell = "bash";
  const std::array<char*, 2> argv{shell.data(), nullptr};

  console::print(fmt::format("a shell for {}, with {}", setting.cell.name,
                             setting.python.executable.string()));
  pid_t pid = 0;
  errno = posix_spawnp(&pid, argv[0], nullptr, nullptr, argv.data(), c_strings(variables).data());
  if (errno != 0) throw_errno("start", shell);
  int status = 0;
  // The terminal sends the shell its own SIGINT.
  for (pid_t ended = 0; ended != pid; usleep(50'000)) {
    ended = waitpid(pid, &status, WNOHANG);
    if (ended < 0) throw_errno("wait for", shell);
    if (ended == 0 && interrupted() != 0 && interrupted() != SIGINT) kill(pid, SIGHUP);
  }
  if (status == 0) return;
  throw Error(fmt::format("the shell ended with status {}",
                          WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status)));
}

void testshell(const fs::path& dir, const ShellFlags& flags) {
  const ShellSetting setting(dir, flags.variant);
  const ScratchDir work(temporary_folder());
  const fs::path out = work.path() / "build";
  build_for_builder(setting.cell.matrix, flags.nix, out);
  run_shell(setting,
            put_under_test(setting.suite, find_built(out).at(0), setting.python, {}, work.path()),
            out, work.path());
}

// So that what is installed in the shell changes no environment that others use.
void enter_own_venv(const Python& python, Environment& env) {
  const fs::path venv = fs::current_path() / ".venv";
  const Exit exit = km::run(
      {.argv = {python.executable, "-c", std::string(embedded("testing/layer_venv.py")), venv},
       .env = env});
  if (!exit.ok()) {
    throw Error(fmt::format("cannot make {}\n{}", venv.string(), trim(exit.output)),
                "install Python's venv module");
  }
  env["VIRTUAL_ENV"] = venv;
  prepend_path(env, "PATH", venv / "bin");
}

// The machine's own GCC comes first: CMake links the whole of a newer one's libstdc++.
void offer_compilers(const PlannedProject& planned, Environment& env) {
  const Cell& cell = planned.matrix.cells[0];
  const bool has_gcc = env.contains("CXX") || !find_program("c++").empty();
  if (!cell.compiled() || (has_gcc && !cell.needs.cuda && cell.needs.depends.empty())) return;
  Store store(toolchain_home(), {});
  const Toolchain toolchain =
      PinnedToolchains(store, planned.table, planned.project.root, false).provide(cell.needs);
  if (const Compiler& gcc = toolchain.gcc; !has_gcc) {
    env["CC"] = fs::path(gcc.tree.dir) / gcc.cc;
    env["CXX"] = env["CUDAHOSTCXX"] = fs::path(gcc.tree.dir) / gcc.cxx;
  }
  if (const auto& cuda = toolchain.cuda) {
    const fs::path nvcc = fs::path(cuda->tree.dir) / cuda->nvcc;
    env["CUDACXX"] = nvcc;
    prepend_path(env, "PATH", nvcc.parent_path());
  }
  Strings checkouts;
  for (size_t i = 0; i < toolchain.depends.size(); ++i) {
    if (cell.needs.depends[i] != kStableAbiShim) checkouts.push_back(toolchain.depends[i].tree.dir);
  }
  if (checkouts.size() == 1) env["CUTLASS_SRC_DIR"] = checkouts[0];
}

void devshell(const fs::path& dir, const ShellFlags& flags) {
  const ShellSetting setting(dir, flags.variant);
  Environment env = setting.python.environment();
  offer_compilers(setting.projects.front(), env);
  enter_own_venv(setting.python, env);
  if (const unsigned jobs = jobs_for(flags.nix); jobs > 0) env["MAX_JOBS"] = std::to_string(jobs);
  const ScratchDir work(temporary_folder());
  run_shell(setting, env, fs::current_path() / "build", work.path());
}

}  // namespace

void add_shell_verbs(Subcommand root) {
  const auto flags = std::make_shared<ShellFlags>();
  for (const Subcommand& verb :
       {add_folder_verb(root, "devshell", "A shell with Torch and nvcc, whose kernel is in ./build",
                        [=](const fs::path& dir) { devshell(dir, *flags); }),
        add_folder_verb(root, "testshell", "Build one variant, and start a shell to test it in",
                        [=](const fs::path& dir) { testshell(dir, *flags); })}) {
    verb.option("--variant", flags->variant, "The variant (default: that of the active Torch)")
        .value_name("NAME");
    add_nix_flags(verb, flags->nix);
  }
}

}  // namespace km::cli
