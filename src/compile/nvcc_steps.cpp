#include "compile/nvcc_steps.hpp"

#include "base/error.hpp"
#include "compile/cut_steps.hpp"
#include "compile/tracked_reads.hpp"

namespace km {
namespace {

constexpr uint64_t kGiB = uint64_t{1} << 30;

// The scheduler runs the archs in parallel itself, and --threads adds redirections to the plan.
Strings without_threads(const Strings& argv) {
  Strings kept;
  for (size_t i = 0; i < argv.size(); ++i) {
    const std::string& arg = argv[i];
    if (is_one_of(arg, {"-t", "--threads"})) {
      ++i;
    } else if (!starts_with_any(arg, {"-t=", "--threads="}) &&
               !(arg.starts_with("-t") && parse_number(arg.substr(2)))) {
      kept.push_back(arg);
    }
  }
  return kept;
}

// The plan's PATH is relative to the step's folder, which does not exist yet.
std::string resolve_program(const Step& step, const std::string& name) {
  if (has(name, "/")) return name;
  for (const std::string& dir : split(step.env.at("PATH"), ":")) {
    std::string path = fmt::format("{}/{}", dir, name);
    if (is_file(step.real_path(path))) return path;
  }
  return name;
}

// With line information, cicc notes each file as `.file 1 "<its folder>/name", <time>, <size>`.
Reads drop_file_stamps(const Step& step, const fs::path& dir, Exit& exit, const Trace& /*trace*/) {
  if (!exit.ok()) return {};
  const fs::path path = dir / step.outputs[0];
  const MappedFile ptx(path);
  if (!has(ptx.bytes(), "\t.file\t")) return {};
  AtomicFile clean(path);
  std::string_view rest = ptx.bytes();
  for (size_t at = 0; (at = rest.find("\t.file\t")) != std::string_view::npos;) {
    const std::string_view line = rest.substr(at, rest.find('\n', at) - at);
    clean.write(rest.substr(0, at));
    clean.write(replace_all(line.substr(0, line.rfind('"') + 1), dir.string() + "/", ""));
    rest.remove_prefix(at + line.size());
  }
  clean.write(rest);
  clean.commit();
  return {};
}

Step make_step(const UnitBuild& build, const NvccPlan& plan, const SubStep& sub) {
  const Target& target = build.target;
  const Unit& unit = build.unit;
  Step step = new_step(target, sub.kind, unit.path);
  step.detail = sub.detail;
  // The others never see cut text, so their errors are the source's.
  step.trial = build.cuts.any() && sub.kind != "preprocess" && sub.kind != "cudafe++";
  for (const auto& [name, local] : sub.outputs) step.outputs.push_back(local);
  if (sub.kind == "preprocess" || sub.kind == "host") {
    set_command(step, sub.argv);
    if (sub.kind == "host") append(step.argv, quicker_gcc_flags(target, unit));
    step.inputs = generated_headers(target);
    track_reads(step);
  } else {
    // NVIDIA's tools read nothing but their inputs, and so get to see nothing else.
    for (Mount& mount : step.mounts) mount.hidden = mount.name != target.cuda_path(".");
    step.tool = target.toolchain.cuda->id;
    for (const auto& [name, value] : plan.variables) step.env[name] = value;
    step.argv = sub.argv;
    step.argv[0] = resolve_program(step, step.argv[0]);
  }
  if (contains(sub.argv, kModuleIdFile)) {
    step.inputs.push_back({.name = kModuleIdFile, .text = module_id(unit.path)});
  }
  if (sub.kind == "cicc") step.inspect = drop_file_stamps;
  if (sub.kind != "preprocess" && sub.kind != "fatbinary") {
    step.seconds = sub.kind == "ptxas" ? 5 : 15;
    step.memory = sub.kind == "cicc" ? 3 * kGiB : 2 * kGiB;
  }
  return step;
}

// nvcc pastes the source's real path into shell commands, between double quotes. Where that would
// go wrong it gets a copy, from whose folders `..` cannot lead out of the project.
void copy_source_if_misread(Step& step, const Target& target, const Unit& unit) {
  const fs::path real = fs::canonical(target.cell.project->root / unit.path);
  const size_t at = real.native().find_first_of("$`\"\\\n");
  if (at == std::string::npos) return;
  for (const std::string& folder : unit.include) {
    if (!folder.starts_with("../") && folder != "..") continue;
    throw InputError(
        fmt::format("nvcc cannot compile {} whole with the include folder {}: its path holds {}",
                    real.string(), folder, real.native()[at]),
        "move the project to a path without that character");
  }
  step.inputs.push_back({.name = source_path(unit), .text = read_file(real)});
}

}  // namespace

Step nvcc_plan_step(const Target& target, const Unit& unit) {
  Step step = new_step(target, "nvcc-plan", unit.path);
  step.tool += target.toolchain.cuda->id;
  // The plan names the source by its real path, which must not reach other checkouts. So an empty
  // file stands in: beside the mount, since one within costs a link for each of its neighbours.
  static const std::string kStandIn = "_stand_in_for";
  const std::string source = kStandIn + source_path(unit);
  step.inputs = {{source}};
  step.inspect = [](const Step&, const fs::path& dir, Exit& exit, const Trace&) {
    exit.output = replace_all(replace_all(exit.output, dir.native(), "."), kStandIn, "");
    return Reads{};
  };
  // --keep gives the intermediate files fixed names.
  step.argv = without_threads(
      nvcc_command(target, unit).with({"--dryrun", "--keep", "-c", source, "-o", "unit.o"}));
  return step;
}

Output add_split_nvcc(Graph& graph, const UnitBuild& build,
                      const std::shared_ptr<const SplitPlan>& nvcc) {
  const NvccSplit& split = nvcc->split;
  std::map<std::string, Output> made;  // by the names in the plan
  std::vector<StepId> checks;
  std::optional<CutSteps> cut;
  const auto add = [&](const SubStep& sub) {
    Step step = make_step(build, nvcc->plan, sub);
    for (const auto& [name, local] : sub.inputs) step.inputs.push_back({local, made.at(name)});
    if (sub.kind == "host") step.after = checks;
    const StepId id = cut && sub.kind == "preprocess" ? cut->add_device_pass(std::move(step))
                                                      : add_step(graph, std::move(step));
    for (size_t i = 0; i < sub.outputs.size(); ++i) made[sub.outputs[i].first] = {id, i};
    // For a PTX-only target, ptxas runs just to find errors.
    if (sub.outputs.empty()) checks.push_back(id);
  };
  const auto input_of = [&](const SubStep& sub) -> Output& { return made.at(sub.inputs[0].first); };
  const SubStep& host = split.steps.back();
  const SubStep& cudafe = split.maker(host.inputs[0].first);
  const SubStep& host_pass = split.maker(cudafe.inputs[0].first);

  add(host_pass);
  if (build.cuts.any()) cut.emplace(graph, build, input_of(cudafe));
  for (const SubStep& sub : split.steps) {
    if (cut && sub.kind == "cicc") input_of(sub) = cut->add_cut(input_of(sub), sub.detail);
    if (&sub != &host_pass && &sub != &host) add(sub);
    if (cut && sub.kind == "cicc")
      cut->note_ptx(made.at(sub.outputs[0].first), &sub == &split.maker(split.stub));
  }
  if (cut) input_of(host) = cut->add_check(input_of(host));
  add(host);
  if (cut) {
    // The steps that saw no cut text are found in the cache.
    graph.back().fallback = [build, nvcc](Graph& steps, const Step& cause, const std::string& log) {
      return add_split_nvcc(steps, build.without_cuts(cause, log), nvcc).step;
    };
  }
  return {graph.size() - 1};
}

Output add_whole_nvcc(Graph& graph, const Target& target, const Unit& unit,
                      const std::string& why) {
  Step step = new_step(target, "nvcc", unit.path);
  const std::string source = source_path(unit);
  // Fixed names in place of the process id and the absolute path, which reach symbol names.
  const std::string path = "--orig_src_path_name=_src/" + module_id(unit.path);
  step.argv = nvcc_command(target, unit)
                  .with({"--keep", "-Xcudafe", path, "-Xcicc", path, "-c", source, "-o", "unit.o"});
  step.inputs = generated_headers(target);
  copy_source_if_misread(step, target, unit);
  step.outputs = {"unit.o"};
  step.uncached = why;
  step.seconds = 30 + 20 * static_cast<double>(unit.archs.size());
  step.memory = 3 * kGiB;
  return {add_step(graph, std::move(step))};
}

}  // namespace km
