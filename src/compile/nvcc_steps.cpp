#include "compile/nvcc_steps.hpp"

#include "compile/header_reads.hpp"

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

// With line information, cicc writes the folder that it ran in into the PTX.
Reads drop_working_folder(const Step& step, const fs::path& dir, Exit& exit) {
  if (!exit.ok()) return {};
  const fs::path ptx = dir / step.outputs[0];
  if (has(MappedFile(ptx).bytes(), dir.native())) {
    write_file(ptx,
               replace_all(replace_all(read_file(ptx), dir.string() + "/", ""), dir.string(), "."));
  }
  return {};
}

Step make_step(const Target& target, const Unit& unit, const NvccPlan& plan, const SubStep& sub) {
  Step step = new_step(target, sub.kind, unit.path);
  step.detail = sub.detail;
  for (const auto& [name, local] : sub.outputs) step.outputs.push_back(local);
  if (sub.kind == "preprocess" || sub.kind == "host") {
    set_command(step, sub.argv);
    step.inputs = generated_headers(target);
    track_headers(step);
  } else {
    // NVIDIA's tools read nothing but their inputs, and so get to see nothing else.
    std::erase_if(step.mounts,
                  [&](const Mount& mount) { return mount.name != target.cuda_path("."); });
    step.tool = target.toolchain.cuda->id;
    for (const auto& [name, value] : plan.variables) step.env[name] = value;
    step.argv = sub.argv;
    step.argv[0] = resolve_program(step, step.argv[0]);
  }
  if (contains(sub.argv, kModuleIdFile)) {
    step.inputs.push_back({.name = kModuleIdFile, .text = module_id(unit.path)});
  }
  if (sub.kind == "cicc") step.inspect = drop_working_folder;
  if (sub.kind != "preprocess" && sub.kind != "fatbinary") {
    step.seconds = sub.kind == "ptxas" ? 5 : 15;
    step.memory = sub.kind == "cicc" ? 3 * kGiB : 2 * kGiB;
  }
  return step;
}

}  // namespace

std::string reason_to_run_whole(const Target& target, const Unit& unit) {
  if (target.plain) return "--plain shares nothing";
  for (const Strings* flags : {&unit.flags, &target.nvcc_before, &target.nvcc_after}) {
    if (const std::string flag = untrackable_flag(*flags); !flag.empty()) {
      return fmt::format("`{}` may read files that are not tracked", flag);
    }
  }
  return {};
}

Step nvcc_plan_step(const Target& target, const Unit& unit) {
  Step step = new_step(target, "nvcc-plan", unit.path);
  step.tool += target.toolchain.cuda->id;
  // --keep gives the intermediate files fixed names.
  step.argv =
      without_threads(nvcc_command(target, unit)
                          .with({"--dryrun", "--keep", "-c", source_path(unit), "-o", "unit.o"}));
  return step;
}

Output add_split_nvcc(Graph& graph, const Target& target, const Unit& unit, const NvccPlan& plan,
                      const NvccSplit& split) {
  std::map<std::string, Output> made;
  std::vector<StepId> checks;
  for (const SubStep& sub : split.steps) {
    Step step = make_step(target, unit, plan, sub);
    for (const auto& [name, local] : sub.inputs) step.inputs.push_back({local, made.at(name)});
    if (&sub == &split.steps.back()) step.after = checks;
    const StepId id = add_step(graph, std::move(step));
    for (size_t i = 0; i < sub.outputs.size(); ++i) made[sub.outputs[i].first] = {id, i};
    // For a PTX-only target, ptxas runs just to find errors.
    if (sub.outputs.empty()) checks.push_back(id);
  }
  return {graph.size() - 1};
}

Output add_whole_nvcc(Graph& graph, const Target& target, const Unit& unit,
                      const std::string& why) {
  Step step = new_step(target, "nvcc", unit.path);
  step.argv = nvcc_command(target, unit).with({"-c", source_path(unit), "-o", "unit.o"});
  step.inputs = generated_headers(target);
  step.outputs = {"unit.o"};
  step.uncached = why;
  step.seconds = 30 + 20 * static_cast<double>(unit.archs.size());
  step.memory = 3 * kGiB;
  return {add_step(graph, std::move(step))};
}

}  // namespace km
