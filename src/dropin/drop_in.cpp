#include "dropin/drop_in.hpp"

#include "base/archive.hpp"
#include "base/console.hpp"
#include "base/machine.hpp"
#include "base/user_files.hpp"
#include "dropin/repack.hpp"
#include "engine/step_cache.hpp"
#include "launcher/hooked_run.hpp"
#include "launcher/launch.hpp"
#include "package/own_outputs.hpp"
#include "pipeline/backing.hpp"
#include "pipeline/settings.hpp"
#include "toolchain/recipes.hpp"

namespace km {
namespace {

using GivenFlags = std::initializer_list<std::pair<const char*, bool>>;

void refuse_given(GivenFlags flags, std::string_view reason, const std::string& hint) {
  for (const auto& [name, given] : flags) {
    if (given) throw InputError(fmt::format("{} is {}", name, reason), hint);
  }
}

void check_drop_in_flags(const CellOptions& options, const WheelOptions& own,
                         const DropInOptions& drop_in) {
  const auto& [matrix, build] = options;
  const ReleaseOverrides& release = own.release;
  refuse_given({{"--editable", build.editable},
                {"--prebuilt", !own.prebuilt.empty()},
                {"--metadata-only", own.metadata_only},
                {"--variant-wheels", own.variant_wheels},
                {"--targets", !matrix.targets.empty()},
                {"--python-tags", !matrix.python_tags.empty()},
                {"--debug", matrix.debug},
                {"--no-shortcuts", !build.no_shortcuts.empty()},
                {"--explain", build.explain},
                {"--timings", !build.timings.empty()},
                {"--verify", !build.verify.empty()},
                {"--shard", !build.shard.empty()},
                {"--deadline", !build.deadline.empty()},
                {"--executor", build.executor != "local"},
                {"--release-version", !release.version.empty()},
                {"--release-date", !release.date.empty()},
                {"--release-commit", !release.commit.empty()},
                {"--release-branch", !release.branch.empty()}},
               "only for a project with a manifest",
               "drop it, or give the project one: see docs/setup-py.md");
  for (const std::string& cpu : split_values(matrix.cpus)) {
    if (cpu == host_cpu()) continue;
    throw InputError(fmt::format("a project's own backend cannot cross-compile for {}", cpu),
                     "build on such a machine, or give the project a manifest");
  }
  for (const std::string& setting : drop_in.settings) {
    if (!has(setting, "="))
      throw InputError(fmt::format("-C {} has no value", setting), "write it as KEY=VALUE");
  }
  checked_codes(split_values(drop_in.allow));
  requirements_less_torch(drop_in.requirements);
  if (fs::exists(own.out) && !is_dir(own.out))
    throw InputError(fmt::format("{} is a file", own.out), "name another folder with --out");
  if (!build.report.empty() && !is_dir(fs::absolute(build.report).parent_path()))
    throw InputError(fmt::format("--report cannot write {}", build.report), "make its folder");
  fixed_build_time();  // for its error, before anything is compiled
}

// Launchers read their settings from the environment.
void export_launcher_settings(const BuildOptions& build) {
  const auto set = [](const char* name, const std::string& value) {
    setenv(name, value.c_str(), 1);
  };
  set("KERNMILL_CACHE", fs::absolute(cache_dir()));
  set(kJobsVariable, std::to_string(job_count(build.jobs)));
  if (!build.memory.empty())
    set(kMemoryVariable, std::to_string(size_setting(build.memory, "--memory")));
  const auto [location, read_only] = shared_place(build.shared_cache);
  set("KERNMILL_SHARED_CACHE",
      location.empty() || has(location, "://") ? location : fs::absolute(location).native());
  if (read_only) set("KERNMILL_SHARED_CACHE_READ_ONLY", "1");
  check_farm_for_launchers();
}

// A cell of the default matrix, whose Torch turns out to be none of the project's.
struct Unwanted : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// The user may overrule a project's word on Torch, which is often only what its author tried.
bool names_torch(const PlannedProject& planned) {
  return planned.selection.host || !planned.selection.axes.torch.empty() ||
         !planned.selection.variants.empty();
}

void leave_out_refused(PlannedProject& planned, const Limits& limits) {
  std::erase_if(planned.matrix.cells, [&](const Cell& cell) {
    std::string reason = limits.against_python(cell);
    if (reason.empty() && !names_torch(planned)) reason = limits.against_torch(cell);
    if (!reason.empty()) planned.matrix.left_out.push_back({cell.name(), reason});
    return !reason.empty();
  });
}

// A setup.py tells its limits only by running.
void check_limits(const PlannedProject& planned, const Cell& cell, const Limits& limits) {
  if (const std::string reason = limits.against_python(cell); !reason.empty())
    throw Error(reason + ", so pip would refuse the wheel", "choose another with --python");
  const std::string reason = limits.against_torch(cell);
  if (reason.empty()) return;
  if (!names_torch(planned)) throw Unwanted(reason);
  console::warning(fmt::format("{}, so the wheel for Torch {} installs only with --no-deps", reason,
                               cell.needs.torch->str()));
}

class DropInBuild {
 public:
  DropInBuild(const CellOptions& options, const WheelOptions& own, const DropInOptions& drop_in)
      : options_(options), own_(own), drop_in_(drop_in), out_(canonical_folder(own.out)) {
    if (!own.max_size.empty()) max_size_ = size_setting(own.max_size, "--max-size");
    platform_ = !own.platform.empty()                ? checked_platform(own.platform, "--platform")
                : options.matrix.toolchain == "host" ? "linux"
                                                     : "manylinux_2_28";
  }

  // False once a cell has failed and the others are not to go on.
  bool add(const fs::path& path, const Snapshot& sources) {
    Survey survey = survey_project(sources.root());
    survey.uses_torch |= !options_.matrix.torch.empty();
    survey.uses_cuda |= !options_.matrix.cuda.empty() || !options_.matrix.archs.empty();
    auto projects =
        plan_loaded({project_for(survey, sources.root())}, options_.matrix, Product::wheels);
    leave_out_refused(projects.front(), survey.limits);
    require_cells(projects);
    require_targets(projects, options_.matrix.strict);
    PlannedProject& planned = projects.front();
    // A wheel for several Pythons must come from the oldest.
    if (!own_.dry_run) std::ranges::stable_sort(planned.matrix.cells, {}, &Cell::python);
    if (const size_t cells = planned.matrix.cells.size(); cells > 1 && !own_.dry_run)
      console::print(fmt::format("building {} cells of {}, one after another", cells, survey.name));
    const std::string digest = own_.dry_run ? "" : sources.digest();
    bool go_on = true;
    size_t unwanted = 0;
    for (const Cell& cell : planned.matrix.cells) {
      if (own_.dry_run) {
        wheels_.push(
            Value::table().set("variant", cell.name()).set("archs", to_strings(cell.archs())));
        lines_.push_back(cell.name());
        continue;
      }
      try {
        build_cell(planned, cell, sources, survey, digest);
      } catch (const Unwanted& reason) {
        console::print(fmt::format("no wheel for {}: {}", cell.name(), reason.what()));
        planned.matrix.left_out.push_back({cell.name(), reason.what()});
        ++unwanted;
      } catch (const InputError&) {
        throw;
      } catch (const Error& error) {
        console::error(fmt::format("{} has no wheel for {}: {}", display_path(path), cell.name(),
                                   error.what()),
                       error.hint());
        failed_ = true;
        go_on = options_.build.keep_going;
        if (!go_on) break;
      }
    }
    if (unwanted == planned.matrix.cells.size()) {
      throw InputError(fmt::format("{} allows no Torch of the default matrix", display_path(path)),
                       "name one with --torch");
    }
    for (const Value& entry : left_out_json(projects).items()) left_out_.push(entry);
    return go_on;
  }

  int finish() {
    if (std::ranges::any_of(launches_, &Launch::ran)) cache_.trim(cache_limit());
    const Value report = launches_json(launches_)
                             .set("wheels", wheels_)
                             .set("audit", findings_)
                             .set("left_out", left_out_);
    if (!options_.build.report.empty()) save_file(options_.build.report, to_json(report) + "\n");
    if (options_.matrix.json) {
      print(to_json(report));
    } else if (!lines_.empty()) {
      print(join(lines_, "\n"));
    }
    return failed_ ? 1 : 0;
  }

 private:
  Toolchain toolchain_of(const PlannedProject& planned, const Cell& cell) {
    if (const auto& host = planned.selection.host)
      return host_toolchain(*host, cell.needs, cache_.digests());
    PinnedToolchains pinned(store_, planned.table, planned.project.root, options_.matrix.locked);
    if (cell.needs.torch) {
      Recipe torch = torch_recipe(*cell.needs.torch, cell.needs.cpu);
      torch.extra = kTorchScripts;
      pinned.ensure(torch);
    }
    Toolchain toolchain = pinned.provide(cell.needs);
    toolchain.python = Sdk{pinned.ensure(interpreter_recipe(*cell.python))};
    return toolchain;
  }

  void build_cell(const PlannedProject& planned, const Cell& cell, const Snapshot& sources,
                  const Survey& survey, const std::string& digest) {
    const Toolchain toolchain = toolchain_of(planned, cell);
    const bool archs_named = !planned.selection.axes.archs.empty();
    // A farm needs more compiles started than -j lets run here.
    const bool feeds_farm = farm::read_settings() && !get_env("MAX_JOBS").empty();
    const unsigned jobs = job_count(feeds_farm ? 0 : options_.build.jobs);
    const WorkFolder work(planned.project.name);
    const Strings archs = to_strings(cell.archs());
    console::print(fmt::format("{}: building with {}{}{}", cell.name(), survey.backend,
                               archs.empty() ? "" : ", for ", join(archs, " ")));
    const BackendResult built = run_backend(sources, survey, cell, toolchain, work,
                                            {.settings = drop_in_.settings,
                                             .requirements = drop_in_.requirements,
                                             .jobs = jobs,
                                             .archs_named = archs_named,
                                             .plain = options_.build.plain,
                                             .verbose = options_.build.verbose,
                                             .offline = options_.matrix.offline});
    append(launches_, built.launches);
    for (const auto& [own, held] : built.ledger.of(Event::archs)) {
      console::print(fmt::format("{}: where the script names the archs {}, nvcc got {}",
                                 cell.name(), own, held));
    }
    for (const auto& [own, held] : built.ledger.of(Event::standard)) {
      console::print(fmt::format("{}: where the script names -std={}, Torch's headers need {}",
                                 cell.name(), own, held));
    }
    if (!options_.build.plain)
      console::print(fmt::format("{}: {}", cell.name(), reuse_summary(built.launches)));

    // An image's TORCH_CUDA_ARCH_LIST is for any project, and so is only a wish.
    const bool demanded = archs_named && !planned.selection.ambient_archs;
    const ScratchDir scratch(out_);
    Repacked wheel = repack(
        built, cell, toolchain, scratch.path(),
        {.platform = platform_,
         .platform_named = !own_.platform.empty(),
         .sources = digest,
         .expected = {cell.needs.cuda && survey.has_cuda_files, demanded ? cell.archs() : Archs{}},
         .allow = split_values(drop_in_.allow),
         .threads = jobs});
    check_limits(planned, cell, wheel.limits);
    for (const Value& finding : wheel.findings.items()) findings_.push(finding);
    if (wheel.errors > 0) {
      throw Error(fmt::format("the audit found {}", count_of(wheel.errors, "error")),
                  "correct them, or name their codes with --allow");
    }
    put_in_place(wheel, cell);
  }

  void put_in_place(Repacked& wheel, const Cell& cell) {
    if (const uint64_t size = fs::file_size(wheel.file); max_size_ && size > *max_size_) {
      throw Error(fmt::format("it has {} bytes, and its budget is {}", size, *max_size_),
                  "build for fewer archs, or raise --max-size");
    }
    const fs::path path = out_ / wheel.file.filename();
    const auto [first, is_new] =
        made_.try_emplace(wheel.claimed_name, Made{cell.name(), cell.python, wheel.contents});
    if (first->second.python == cell.python && first->second.contents != wheel.contents) {
      throw Error(fmt::format("its wheel differs from that of {}, but has the same name",
                              first->second.cell),
                  "build each Torch and CUDA by itself, with an --out of its own");
    }
    // Its tags or its label serve this cell too.
    if (!is_new) return;
    claim_wheel(path);
    fs::rename(wheel.file, path);
    wheels_.push(wheel.facts.set("path", path.native()));
    lines_.push_back(display_path(path));
  }

  struct Made {
    std::string cell;
    std::optional<PythonVersion> python;
    std::string contents;
  };

  const CellOptions& options_;
  const WheelOptions& own_;
  const DropInOptions& drop_in_;
  fs::path out_;
  std::string platform_;
  std::optional<uint64_t> max_size_;
  StepCache cache_{cache_dir()};
  Store store_{toolchain_home(), {.offline = options_.matrix.offline}};
  std::vector<Launch> launches_;
  Value wheels_ = Value::list();
  Value findings_ = Value::list();
  Value left_out_ = Value::list();
  std::map<std::string, Made> made_;  // by their claimed names
  Strings lines_;
  bool failed_ = false;
};

Snapshot snapshot_of(const fs::path& path, const fs::path& scratch, const std::string& copy_from,
                     const fs::path& out) {
  if (is_source_archive(path)) return snapshot_sdist(path, scratch);
  const fs::path project = canonical_folder(path);
  const auto top = copy_from.empty() ? std::nullopt : std::optional(canonical_folder(copy_from));
  if (top && !lies_in(project, *top)) {
    throw InputError(fmt::format("{} does not lie in {}", display_path(project), copy_from),
                     "give --copy-from a folder above the project");
  }
  return snapshot_folder(
      project, top, scratch, canonical_folder(out),
      {canonical_folder(cache_dir()), canonical_folder(toolchain_home()), work_root()});
}

}  // namespace

int build_any_wheels(CellOptions options, WheelOptions own, const DropInOptions& drop_in) {
  const Strings paths = options.matrix.dirs.empty() ? Strings{"."} : options.matrix.dirs;
  std::ranges::for_each(paths, require_folder_or_sdist);
  const auto is_foreign = [](const fs::path& path) {
    return is_source_archive(path) || lacks_manifest(path);
  };
  const auto with_manifest = [&] {
    refuse_given({{"-C", !drop_in.settings.empty()},
                  {"--with", !drop_in.requirements.empty()},
                  {"--copy-from", !drop_in.copy_from.empty()},
                  {"--allow", !drop_in.allow.empty()}},
                 "only for a project with no manifest", "drop it, and say so in the manifest");
    return build_wheels(options, own);
  };
  if (!std::ranges::all_of(paths, is_foreign)) return with_manifest();

  if (own.out.empty()) own.out = "dist";
  std::optional<DropInBuild> build;
  for (const std::string& path : paths) {
    const ScratchDir scratch(work_root());
    const Snapshot sources = snapshot_of(path, scratch.path(), drop_in.copy_from, own.out);
    if (!lacks_manifest(sources.root())) {
      if (paths.size() > 1)
        throw InputError(path + " has a manifest, unlike the others", "build it by itself");
      options.matrix.dirs = {sources.root()};
      return with_manifest();
    }
    if (!build) {
      check_drop_in_flags(options, own, drop_in);
      export_launcher_settings(options.build);
      build.emplace(options, own, drop_in);
    }
    if (!build->add(path, sources)) break;
  }
  return build->finish();
}

}  // namespace km
