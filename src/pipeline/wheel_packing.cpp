// Each wheel is staged, handed to the project's hook, zipped and audited in a scratch folder beside
// its place. Its tags are settled only once the binaries are staged, since they depend on what
// those import; cells that then come to the same name share one wheel. `commit` renames the wheels
// into place at the end, so the output folder never holds one that failed a check.
#include "pipeline/wheel_packing.hpp"

#include "audit/checks.hpp"
#include "audit/report.hpp"
#include "base/console.hpp"
#include "base/error.hpp"
#include "base/glob.hpp"
#include "base/machine.hpp"
#include "base/user_files.hpp"
#include "package/editable.hpp"
#include "package/own_outputs.hpp"
#include "package/wheel_contents.hpp"
#include "package/wheel_variants.hpp"
#include "pipeline/auditing.hpp"
#include "pipeline/wheel_record.hpp"
#include "pypack/wheel_layout.hpp"

namespace km {
namespace {

Hook hook_of(const ProjectWheels& project, const WheelPlan& wheel) {
  const Cell& cell = *wheel.cell;
  const auto text = [](const auto& v) { return v ? v->str() : ""; };
  return {project.settings.before_pack,
          {{"KERNMILL_WHEEL_VERSION", wheel.metadata.version},
           {"KERNMILL_WHEEL_VARIANT", cell.name()},
           {"KERNMILL_WHEEL_CPU", cell.variant.cpu},
           {"KERNMILL_WHEEL_OS", cell.variant.os},
           {"KERNMILL_WHEEL_BACKEND", wheel.flavor.backend},
           {"KERNMILL_WHEEL_CUDA", text(cell.needs.cuda)},
           {"KERNMILL_WHEEL_TORCH", text(cell.needs.torch)},
           {"KERNMILL_WHEEL_PYTHON", text(cell.python)}}};
}

// The list has the names that files have on Linux.
void use_exported_names(Strings& patterns, const Cell& cell) {
  for (const CellBinary& binary : cell.binaries) {
    const std::string linux_path =
        !binary.spec->in_variant
            ? binary.spec->path(cell.needs.cpu, cell.python.value_or(PythonVersion()))
            : binary.path.substr(0, binary.path.find('.')) +
                  (binary.needs.torch ? ".abi3.so" : ".so");
    std::ranges::replace_if(
        patterns,
        [&](const std::string& pattern) {
          return glob_matches(pattern, linux_path) && !glob_matches(pattern, binary.path);
        },
        binary.path);
    append_new(patterns, {binary.path});
  }
}

// The file of a target that the user left out is not missed.
void check_listed(const Strings& files, Strings patterns, const Cell& cell) {
  for (std::string& pattern : patterns) pattern = replace_all(pattern, "{arch}", cell.needs.cpu);
  if (cell.prebuilt) use_exported_names(patterns, cell);
  Strings required = patterns;
  for (const BinarySpec& target : cell.project->targets) {
    const auto skip = std::ranges::find(cell.skips, &target, &Skip::spec);
    const bool built = std::ranges::count(cell.binaries, &target, &CellBinary::spec) > 0;
    if (built || (skip != cell.skips.end() && !skip->reason.empty())) continue;
    const std::string path = target.path(cell.needs.cpu, cell.python.value_or(PythonVersion()));
    if (std::ranges::count(cell.binaries, path, &CellBinary::path) > 0) continue;
    std::erase_if(required, [&](const auto& pattern) { return glob_matches(pattern, path); });
  }
  check_native_files(files, patterns, required);
}

void check_size(uint64_t size, uint64_t budget, const AuditReport& report) {
  if (size <= budget) return;
  std::string rows;
  uint64_t device_code = 0;
  for (const auto& [arch, bytes] : report.facts.bytes_by_arch) {
    rows += fmt::format("\n  {:<14}{:>12} bytes", arch, bytes);
    device_code += bytes;
  }
  throw Error(fmt::format("it has {} bytes, and its budget is {} ({}); unpacked, it holds:{}\n"
                          "  {:<14}{:>12} bytes",
                          size, budget, format_size(budget), rows, "all else",
                          report.artifact.size - std::min(device_code, report.artifact.size)),
              device_code > 0 ? "build for fewer archs, or raise `max-size`"
                              : "leave files out, or raise `max-size`");
}

// Other builders' files may rely on a host, or be named like a module that they are not. Here the
// manifest says what each is.
void check_targets(const Cell& cell, const AuditReport& report) {
  for (const CellBinary& own : cell.binaries) {
    const auto binary = std::ranges::find(report.artifact.binaries, own.path, &Binary::path);
    if (own.spec->in_variant || binary == report.artifact.binaries.end()) continue;
    for (const Finding& finding : report.findings) {
      if (finding.code != "unresolved-symbol" || finding.file != own.path) continue;
      throw Error(fmt::format("the target {} uses symbols that nothing defines", own.spec->name),
                  finding.fix == kSanitizerFix
                      ? finding.fix
                      : "add their source or library, or list them in its `allow-undefined`");
    }
    // `torch.ops.load_library` needs no entry point.
    if (own.spec->module.empty() ||
        (own.spec->kind == BinaryKind::torch && binary->modules.empty()))
      continue;
    const std::string name = split(own.spec->module, ".").back();
    if (contains(binary->modules, name)) continue;
    throw Error(
        fmt::format("Python could not import {}: it has no PyInit_{}{}", own.spec->module, name,
                    binary->modules.empty() ? "" : ", but PyInit_" + binary->modules[0]),
        "give the module one name in its source and in the target, and declare the "
        "function with PyMODINIT_FUNC");
  }
}

// Each build has another name, so those of earlier editable installs would pile up.
void remove_earlier_libraries(const BuiltCell& built) {
  const Project& project = *built.cell().project;
  const fs::path dir = project.root / project.python_dir();
  const std::string pattern = built.identity->extension_id(project, built.cell().variant.backend);
  const std::string stem = pattern.substr(0, pattern.size() - built.identity->unique.size());
  for (const std::string& name : folder_entries(dir)) {
    if (name.starts_with(stem) && name.ends_with(".so") && name != built.goal->library_name())
      fs::remove(dir / name);
  }
}

class Packer {
 public:
  Packer(const PackingOptions& options, FileDigests& digests)
      : options_(options), digests_(digests), audit_(digests, options.offline) {}

  // Returns where the wheel will be. Throws an Error if it is not fit to ship.
  fs::path add(const ProjectWheels& project, WheelPlan wheel, const BuiltCell& built) {
    const ScratchDir work(scratch(project.out));
    const fs::path stage = work.path() / "wheel";
    make_dirs(stage);
    stage_built(wheel, built, stage);
    set_python_tags(wheel.name, built.cell(), project.settings.tag_each_python,
                    libraries_use_python(built, stage));
    check_python_tag(project.distribution, wheel.name, built.cell());
    const fs::path planned = wheel.path();
    if (const auto same = planned_.find(planned); same != planned_.end()) return same->second;

    std::set<std::string>& made = made_[&project];
    const WheelContents contents =
        gather_contents(project.distribution, stage, hook_of(project, wheel), made);
    Strings native = contents.native_files();
    if (built.cell().prebuilt) {
      for (const CellBinary& binary : built.cell().binaries) append_new(native, {binary.path});
    }
    if (built.cell().python_only() && !native.empty()) {
      throw Error("it is to hold only Python, but has " + some_of(native),
                  "let the hook remove those files where KERNMILL_WHEEL_CPU is empty");
    }
    if (const auto& listed = project.settings.native_files; listed && !built.cell().python_only())
      check_listed(native, *listed, built.cell());
    // Files that were built by other means.
    if (!built.cell().compiled() && !native.empty()) {
      wheel.name.platform = {project.settings.platform + "_" + host_cpu()};
    }
    std::vector<WheelEntry> entries = contents.entries();
    append(entries, wheel.metadata.dist_info);
    entries.push_back(recorder_.entry(project, wheel, built, {made.begin(), made.end()}, digests_));
    const fs::path dir = scratch(project.out) / std::to_string(planned_.size());
    Packed packed{wheel.path(), write_wheel(dir, wheel.name, entries, options_.threads)};
    check(project, wheel, built, packed.file);

    // An editable install is checked as the whole wheel that it stands for.
    if (options_.editable) write_editable(project, wheel, built, contents, dir);
    Value facts = wheel_json(wheel)
                      .set("path", packed.path.string())
                      .set("size", size_t{fs::file_size(packed.file)})
                      .set("sha256", sha256_file(packed.file))
                      .set("native_files", native);
    if (project.settings.variant_wheels && built.cell().compiled() && !options_.editable) {
      facts.set("variant_wheel", add_variant(project, wheel, std::move(entries), dir).string());
    }
    wheels_.push(facts);
    packed_.push_back(packed);
    return planned_[planned] = packed.path;
  }

  void commit() {
    for (const Packed& packed : packed_) claim_wheel(packed.path);
    for (const auto& [path, file] : packed_) {
      make_dirs(path.parent_path());
      fs::rename(file, path);
    }
    for (const auto& [index, variant] : indexed_) {
      const auto earlier = try_read_file(index);
      save_file(index, variant.json(earlier ? parse_json(*earlier, display_path(index)) : Value()));
    }
    committed_ = true;
  }

  Value report() const {
    return Value::table()
        .set("wheels", committed_ ? wheels_ : Value::list())
        .set("audit", audit_.findings());
  }

 private:
  struct Packed {
    fs::path path;  // where it belongs
    fs::path file;  // where it is
  };

  // Beside the wheels' place, so that a rename puts them there.
  const fs::path& scratch(const fs::path& out) {
    return scratch_.try_emplace(out, out).first->second.path();
  }

  void stage_built(const WheelPlan& wheel, const BuiltCell& built, const fs::path& stage) const {
    const Project& project = *built.cell().project;
    for (const WheelEntry& entry : wheel.metadata.generated)
      write_file(stage / entry.name, entry.text);
    for (const auto& [name, file] : built.variant_files)
      file.write(stage / project.module() / name);
    if (project.hub && !built.cell().prebuilt) {
      // metadata.json describes one backend's files as they are now.
      const bool described = !wheel.flavor.backend.empty() && !options_.editable;
      for (const auto& [name, file] :
           hub_files(built, {.sources = built.identity->sources.digest()}, digests_, true)) {
        if (name == "_ops.py" || name == built.goal->library_name() ||
            (described && name == "metadata.json"))
          file.write(stage / project.module() / name);
      }
    }
    for (const auto& [goal, file] : built.binaries) {
      if (goal->binary.spec->in_variant || goal->binary.spec->is_static) continue;
      const fs::path path = stage / goal->binary.path;
      make_dirs(path.parent_path());
      file.write(path);
      using enum fs::perms;
      fs::permissions(path, owner_all | group_read | group_exec | others_read | others_exec);
    }
  }

  static bool libraries_use_python(const BuiltCell& built, const fs::path& stage) {
    std::map<std::string, fs::path> files;
    for (const CellBinary& binary : built.cell().binaries) {
      if (binary.spec->full_python() && binary.spec->module.empty() && !binary.spec->is_static)
        files[binary.path] = stage / binary.path;
    }
    return audit_facts(open_files(files)).python.used;
  }

  void check(const ProjectWheels& project, const WheelPlan& wheel, const BuiltCell& built,
             const fs::path& file) {
    std::vector<const Goal*> goals{built.goal};
    // Whether PyPI would take it is a question for the day of publishing.
    AuditOptions options{.allow = {"pypi-version", "pypi-platform", "pypi-size"}};
    if (options_.editable) options.allow.emplace_back("absolute-rpath");
    for (const auto& [goal, content] : built.binaries) {
      append_new(goals, {goal});
      options.provided[goal->binary.path] = goal->binary.spec->link.allow_undefined;
    }
    const AuditReport report = audit_.check(file, wheel.name.str(), goals, options);
    // No entry of `allow` makes a tag true.
    if (const Findings faults = check_tags(report.artifact); !faults.empty()) {
      const auto& glibc = report.facts.glibc;
      throw Error(
          fmt::format("it does not meet its tags: {} {}", faults[0].file, faults[0].message),
          !faults[0].code.starts_with("manylinux") ? faults[0].fix
          : glibc ? fmt::format("it would meet `--platform manylinux_2_{}`", glibc->minor())
                  : "it meets no manylinux policy: use `--platform linux`");
    }
    if (!report.passed()) {
      throw Error(
          fmt::format("the audit found {}", count_of(report.count(Severity::error), "error")),
          "correct them, or list their codes under `allow` in [tool.kernmill.audit]");
    }
    check_targets(built.cell(), report);
    if (const auto& budget = project.settings.max_size)
      check_size(fs::file_size(file), *budget, report);
  }

  void write_editable(const ProjectWheels& project, const WheelPlan& wheel, const BuiltCell& built,
                      const WheelContents& contents, const fs::path& dir) const {
    auto entries = make_editable(project.distribution, WheelContents{contents.built}.entries());
    if (built.cell().project->hub) remove_earlier_libraries(built);
    append(entries, wheel.metadata.dist_info);
    write_wheel(dir, wheel.name, std::move(entries), options_.threads);
  }

  fs::path add_variant(const ProjectWheels& project, const WheelPlan& wheel,
                       std::vector<WheelEntry> entries, const fs::path& dir) {
    const Cell& cell = *wheel.cell;
    WheelVariant variant{.cuda = cell.needs.cuda, .archs = cell.archs()};
    if (cell.variant.framework == Framework::torch) variant.torch = cell.variant.version;
    WheelName name = wheel.name;
    name.label = variant.label();
    entries.push_back({.name = name.dist_info() + "/variant.json", .text = variant.json()});
    const fs::path folder = project.out / kVariantsFolder;
    packed_.push_back(
        {folder / name.str(), write_wheel(dir, name, std::move(entries), options_.threads)});
    indexed_.emplace_back(folder / (name.stem() + "-variants.json"), variant);
    return packed_.back().path;
  }

  PackingOptions options_;
  FileDigests& digests_;
  OutputAudit audit_;
  WheelRecorder recorder_;
  std::map<fs::path, ScratchDir> scratch_;
  std::map<fs::path, fs::path> planned_;  // the path that was planned, and the one it got
  std::map<const ProjectWheels*, std::set<std::string>> made_;
  std::vector<Packed> packed_;
  std::vector<std::pair<fs::path, WheelVariant>> indexed_;
  Value wheels_ = Value::list();
  bool committed_ = false;
};

}  // namespace

Delivery pack_wheels(const std::vector<ProjectWheels>& projects,
                     const std::vector<BuiltCell>& cells, const PackingOptions& options,
                     FileDigests& digests) {
  Packer packer(options, digests);
  Delivery delivery;
  bool stopped = false;
  for (const ProjectWheels& project : projects) {
    for (const WheelPlan& wheel : project.wheels) {
      const BuiltCell& built = cells[delivery.variants.size()];
      BuiltVariant& variant =
          delivery.variants.emplace_back(BuiltVariant{built.goal, wheel.path()});
      if (!built.ready || stopped) continue;
      try {
        variant.path = packer.add(project, wheel, built);
        variant.written = true;
      } catch (const InputError&) {
        throw;
      } catch (const Error& error) {
        console::error(
            fmt::format("{} is not written: {}", display_path(wheel.path()), error.what()),
            error.hint());
        stopped = !options.keep_going;
      }
      throw_if_interrupted();
    }
  }
  if (stopped) {
    for (BuiltVariant& variant : delivery.variants) variant.written = false;
  } else {
    packer.commit();
  }
  delivery.report = packer.report();
  return delivery;
}

}  // namespace km
