#include "cli/shared_flags.hpp"

#include "cli/farm_flags.hpp"

namespace km::cli {

void add_matrix_flags(Subcommand command, CellOptions& options, bool compiles) {
  auto& [matrix, build] = options;
  command.option("DIR", matrix.dirs, "Project folders (default: this one)");
  command.list("--torch", matrix.torch, "Torch versions, like 2.12,2.13 or 2.9.1");
  command.list("--cuda", matrix.cuda, "CUDA versions, like 12.9,13.0");
  command.list("--backends", matrix.backends, "Backends, like cpu,cuda");
  command.list("--cpu", matrix.cpus, "x86_64, aarch64 or both (default: this machine's)");
  command.list("--python", matrix.python,
               "Python versions, like 3.12,3.14t, for wheels that need one");
  command
      .option("--python-tags", matrix.python_tags,
              "One wheel for all the Pythons that it serves (default), or one for each")
      .choices({"widest", "each"});
  command.list("--cxx-abi", matrix.cxx_abis,
               "cxx11, cxx98 or both, up to Torch 2.6 (default: that of PyTorch's wheel)");
  command.list("--archs", matrix.archs, "GPU archs, like 8.0,9.0a,12.0+PTX or Hopper");
  command.list("--variant", matrix.variants, "Only these variants");
  command.list("--targets", matrix.targets, "Only these targets of pyproject.toml");
  command.flag("--strict", matrix.strict, "Fail if a cell or a selected target is left out");
  command.flag("--local", matrix.local, "The one cell for the active Python and GPU")
      .excludes("--torch")
      .excludes("--cpu")
      .excludes("--variant");
  command
      .option("--toolchain", matrix.toolchain,
              "Fetched compilers, or this machine's (default: pinned)")
      .choices({"pinned", "host"});
  command.flag("--locked", matrix.locked, "Fail if kernmill.lock lacks a toolchain");
  command.flag("--offline", matrix.offline, "Fail if a toolchain is not installed");
  command.count("-j,--jobs", build.jobs, "Steps at a time (default: MAX_JOBS, else the cores)")
      .hidden(!compiles);
  command.flag("-k,--keep-going", build.keep_going, "Let other cells finish after one fails")
      .hidden(!compiles);
  command.flag("--plain", build.plain, "Run each compiler whole, with no cache or sharing")
      .hidden(!compiles);
  command
      .flag("--debug", matrix.debug, "Build for gdb and cuda-gdb: not optimised, with assertions")
      .hidden(!compiles);
  command
      .flag("-v,--verbose", build.verbose, "Show each file's command, and each program that runs")
      .hidden(!compiles);
}

void add_build_flags(Subcommand command, BuildOptions& options) {
  command.option("--report", options.report, "Write what ran, as JSON").value_name("FILE");
  command.option("--memory", options.memory, "For all running steps (default: 85% of what is free)")
      .value_name("SIZE");
  command.list("--no-shortcuts", options.no_shortcuts, "Do without these shortcuts")
      .divided_by_commas()
      .choices({"narrowing", "slicing", "probing"});
  command.flag("--explain", options.explain, "Say why each step ran");
  command.flag("--timings", options.timings,
               "Show where the time went, as a page and a trace; or --timings=FILE.html");
  command
      .flag("--verify{all}", options.verify,
            "Compare with what --plain builds; --verify=lead takes one arch only")
      .choices({"all", "lead"})
      .usage("[=lead]")
      .excludes("--plain");
  add_shared_cache_flags(command, options.shared_cache);
  add_farm_flags(command);
  command.option("--shard", options.shard, "Run only this part of the steps, into the cache")
      .value_name("K/N")
      .excludes("--plain");
  command
      .option("--deadline", options.deadline, "Stop after this long, like 5h30m; a rerun goes on")
      .value_name("TIME");
  command.option("--executor", options.executor, "Where the steps run (default: local)")
      .choices({"local", "slurm"});
  command.count("--shards", options.slurm.shards, "Tasks of the Slurm job array (default: 8)");
  command.count("--slurm-cpus", options.slurm.cpus, "For each (default: 8, or a small node's)");
  command.option("--slurm-memory", options.slurm.memory, "For each (default: 4G for each CPU)")
      .value_name("SIZE");
  command.list("--slurm-option", options.slurm.options, "For sbatch, like --slurm-option=--time=90")
      .value_name("OPTION");
}

void add_shared_cache_flags(Subcommand command, SharedCacheOptions& options) {
  command
      .option("--shared-cache", options.location,
              "A folder, https://HOST/PATH, s3://BUCKET/PREFIX or none (default: "
              "KERNMILL_SHARED_CACHE)")
      .value_name("PLACE");
  command.flag("--shared-cache-read-only", options.read_only, "Store nothing in it");
}

void add_release_flags(Subcommand command, ReleaseOverrides& overrides) {
  command
      .option("--release-version", overrides.version, "Use this version, whatever the rules give")
      .value_name("VERSION");
  command.option("--release-date", overrides.date, "For versions that hold one (default: today)")
      .value_name("YYYYMMDD");
  command.option("--release-commit", overrides.commit, "For versions that hold one (default: HEAD)")
      .value_name("SHA");
  command.option("--release-branch", overrides.branch, "For versions by branch (default: this one)")
      .value_name("NAME");
}

}  // namespace km::cli
