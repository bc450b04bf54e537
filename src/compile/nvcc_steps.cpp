#include "compile/nvcc_steps.hpp"

#include "base/error.hpp"
#include "compile/cut_steps.hpp"
#include "compile/gcc_steps.hpp"
#include "compile/portable.hpp"
#include "compile/source_names.hpp"
#include "compile/stand_in.hpp"
#include "compilers/nvcc_split.hpp"
#include "preload/guest.hpp"

namespace km {
namespace {

constexpr uint64_t kGiB = uint64_t{1} << 30;

// Those for which test_probe.py has shown that the IR changes whenever the PTX does.
constexpr auto kProbedReleases =
    std::to_array<std::string_view>({"12.6", "12.8", "12.9", "13.0", "13.1", "13.2"});

// The plan's PATH is relative to the step's folder, which does not exist yet.
std::string resolve_program(const Step& step, const std::string& name) {
  if (has(name, "/")) return name;
  for (const std::string& dir : split(step.env.at("PATH"), ":")) {
    std::string path = fmt::format("{}/{}", dir, name);
    if (is_file(step.paths.to_real(path))) return path;
  }
  return name;
}

// With line information, cicc notes each file as `.file 1 "<its folder>/name", <time>, <size>`.
Reads drop_file_stamps(const Step& step, const fs::path& dir, Exit& exit, const Trace& /*trace*/) {
  const fs::path path = dir / step.outputs[0];
  // PTX stays on a farm only if it names no file.
  if (!exit.ok() || !is_file(path)) return {};
  const MappedFile ptx(path);
  if (!has(ptx.bytes(), "\t.file\t")) return {};
  AtomicFile clean(path);
  std::string_view rest = ptx.bytes();
  for (size_t at = 0; (at = rest.find("\t.file\t")) != std::string_view::npos;) {
    const std::string_view line = rest.substr(at, rest.find('\n', at) - at);
    clean.write(rest.substr(0, at));
    const std::string name =
        replace_all(line.substr(0, line.rfind('"') + 1), dir.string() + "/", "");
    clean.write(replace_all(name, guest::kFolder + std::string("/"), ""));
    rest.remove_prefix(at + line.size());
  }
  clean.write(rest);
  clean.commit();
  return {};
}

// Shared with the graph's fallback, which builds the unit again.
struct SplitCompile {
  Compile compile;
  NvccPlan plan;
  NvccSplit split;
};

// With `-lto`, cicc stops after its front end, and writes the IR that its optimiser would read.
std::optional<Probe> front_end_probe(const SplitCompile& unit, const SubStep& cicc) {
  const Compile& compile = unit.compile;
  if (compile.subject.empty() || std::ranges::count(kProbedReleases, unit.split.release) == 0 ||
      !spelling_of(compile.command.flags, kSteersCicc).empty() || contains(cicc.argv, "-g"))
    return std::nullopt;
  Probe probe{{"-lto"}, fmt::format("{}\n{}", compile.blank.scope, compile.subject), kFrontEndMark};
  // Otherwise lines reach the IR only for messages, and would make every edit count.
  if (!cicc.has_line_tables()) probe.args.emplace_back("--no-line-numbers");
  return probe;
}

Step make_step(const SplitCompile& unit, const SubStep& sub, const Cuts& cuts) {
  const Compile& compile = unit.compile;
  Step step = compile.new_step(sub.kind, sub.detail);
  // The others never see cut text, so their errors are the source's.
  step.trial = cuts.any() && sub.kind != "preprocess" && sub.kind != "cudafe++";
  for (const auto& [name, local] : sub.outputs) step.outputs.push_back(local);
  Strings argv = sub.argv;
  if (sub.kind == "host") append(argv, quicker_gcc_flags(compile.command.flags));
  if (sub.kind == "preprocess" || sub.kind == "host") {
    run_gcc_tracked(step, compile, std::move(argv));
  } else {
    // NVIDIA's tools read nothing but their inputs, and so get to see nothing else.
    const Mount* toolkit = step.paths.mount_of(compile.command.driver[0]);
    for (Mount& mount : step.paths.mounts) mount.hidden = &mount != toolkit;
    step.tool = compile.toolkit;
    for (const auto& [name, value] : unit.plan.variables) step.env[name] = value;
    argv[0] = resolve_program(step, argv[0]);
    step.argv = std::move(argv);
  }
  if (contains(sub.argv, kModuleIdFile))
    step.inputs.push_back({.name = kModuleIdFile, .text = module_id(step.unit)});
  if (sub.kind == "cicc") {
    step.inspect = drop_file_stamps;
    step.probe = front_end_probe(unit, sub);
    stand_in_for_cicc(step, compile, cuts.any());
  }
  if (sub.kind == "preprocess") stand_in_for_preprocessor(step, compile, sub.outputs[0].second);
  if (sub.kind == "fatbinary") stand_in_for_fatbinary(step, compile);
  step.portable = portable_tool(compile, sub);
  step.checks_source = sub.kind == "cudafe++";
  if (sub.kind != "preprocess" && sub.kind != "fatbinary") {
    step.seconds = sub.kind == "ptxas" ? 5 : 15;
    step.memory = sub.kind == "cicc" ? 3 * kGiB : 2 * kGiB;
  }
  return step;
}

void note_uncut(const Compile& compile, const std::string& reason, const std::string& arch = {}) {
  for (const auto& [shortcut, tried] :
       {std::pair{"narrowing", compile.cuts.narrowing}, {"slicing", compile.cuts.slicing}}) {
    const Fallback fallback{
        .unit = compile.blank.unit, .shortcut = shortcut, .arch = arch, .logged = reason};
    if (tried) append_new(compile.notes->fallbacks, {placed_in(compile.blank, fallback)});
  }
}

std::string reason_not_to_cut(const Flags& flags) {
  // The argument for the cuts is about the language that the front end reads by default.
  for (const auto& [flag, effect] :
       {std::pair{relocatable_flag(flags), "lets other units use any of its device code"},
        {spelling_of(flags, kKeepsUnused), "puts unused declarations into the device code"},
        {spelling_of(flags, kSteersCicc), "may change what the device passes see"}}) {
    if (!flag.empty()) return fmt::format("`{}` {}", flag, effect);
  }
  return {};
}

// A `suspect` source probably has a mistake, so no more is spent on finding it than nvcc would.
StepId add_split(Graph& graph, const std::shared_ptr<const SplitCompile>& unit, const Cuts& cuts,
                 bool suspect = false) {
  const NvccSplit& split = unit->split;
  std::map<std::string, Output> made;  // by the names in the plan
  std::vector<StepId> checks;
  std::optional<CutSteps> cut;
  const StepId host_pass_step = graph.size();
  const auto add = [&](const SubStep& sub) {
    Step step = make_step(*unit, sub, cuts);
    for (const auto& [name, local] : sub.inputs) step.inputs.push_back({local, made.at(name)});
    if (sub.kind == "host") {
      step.after = checks;
      stand_in_for_compiler(step, unit->compile, host_pass_step);
    }
    if (suspect && sub.kind == "cicc") {
      step.after = {made.at(split.steps.back().inputs[0].first).step};
      step.probe.reset();
    }
    StepId id = cut && sub.kind == "preprocess" ? cut->add_device_pass(std::move(step))
                                                : add_step(graph, std::move(step));
    if (cut && sub.kind == "cicc") id = cut->add_rename(id, &sub == &split.maker(split.stub));
    for (size_t i = 0; i < sub.outputs.size(); ++i) made[sub.outputs[i].first] = {id, i};
    if (sub.kind == "cicc")
      made[sub.outputs[0].first] = with_shown_paths(graph, unit->compile, {id, 0});
    // For a PTX-only arch, ptxas runs just to find errors.
    if (sub.outputs.empty()) checks.push_back(id);
  };
  const auto input_of = [&](const SubStep& sub) -> Output& { return made.at(sub.inputs[0].first); };
  const SubStep& host = split.steps.back();
  const SubStep& cudafe = split.maker(host.inputs[0].first);
  const SubStep& host_pass = split.maker(cudafe.inputs[0].first);

  add(host_pass);
  add(cudafe);
  if (cuts.any()) cut.emplace(graph, unit->compile, input_of(cudafe));
  for (const SubStep& sub : split.steps) {
    if (cut && sub.kind == "cicc") input_of(sub) = cut->add_cut(input_of(sub), sub);
    if (sub.kind == "cicc")
      input_of(sub) = with_asked_names(graph, unit->compile, input_of(sub), sub.detail);
    if (&sub != &host_pass && &sub != &cudafe && &sub != &host) add(sub);
  }
  if (cut) input_of(host) = cut->add_check(input_of(host));
  add(host);
  if (cut) {
    // The steps that saw no cut text are found in the cache.
    graph.back().fallback = [unit](Graph& steps, const Step& cause, const std::string& log) {
      note_uncut(unit->compile,
                 cause.action ? log : "the cut text does not compile: " + first_error(log),
                 cause.detail.starts_with("compute_") ? cause.detail : "");
      return add_split(steps, unit, {}, cause.kind == "cicc");
    };
  }
  return graph.size() - 1;
}

// nvcc pastes the source's real path into shell commands, between double quotes. Where that would
// go wrong it gets a copy, from whose folders `..` cannot lead out of the project.
void copy_source_if_misread(Step& step, const Invocation& command) {
  const fs::path real = fs::canonical(step.paths.to_real(command.source));
  const size_t at = real.native().find_first_of("$`\"\\\n");
  if (at == std::string::npos) return;
  for (const Flag& flag : with_effect(command.flags, kSearches)) {
    const std::string folder = flag.value.substr(flag.value.find('/') + 1);
    if (!folder.starts_with("../") && folder != "..") continue;
    throw InputError(
        fmt::format("nvcc cannot compile {} whole with the include folder {}: its path holds {}",
                    real.string(), folder, real.native()[at]),
        "move the project to a path without that character");
  }
  step.inputs.push_back({.name = command.source, .text = read_file(real)});
}

// Never cached: what is not understood cannot be keyed.
StepId add_whole(Graph& graph, const Compile& compile, const std::string& why) {
  const Invocation& command = compile.command;
  Step step = compile.new_step("nvcc");
  // Fixed names in place of the process id and the absolute path, which reach symbol names.
  const std::string path = "--orig_src_path_name=_src/" + module_id(step.unit);
  step.argv = command.with(
      {"--keep", "-Xcudafe", path, "-Xcicc", path, "-c", command.source, "-o", "unit.o"});
  step.inputs = compile.generated;
  copy_source_if_misread(step, command);
  step.outputs = {"unit.o"};
  step.uncached = why;
  step.seconds = 30 + 20 * static_cast<double>(with_effect(command.flags, kNamesArchs).size());
  step.memory = 3 * kGiB;
  return add_step(graph, std::move(step));
}

}  // namespace

Step nvcc_plan_step(const Compile& compile) {
  Step step = compile.new_step("nvcc-plan");
  step.tool += compile.toolkit;
  // The plan names the source by its real path, which must not reach other checkouts. So an empty
  // file stands in: beside the mount, since one within costs a link for each of its neighbours.
  static const std::string kStandIn = "_stand_in_for";
  const std::string source = kStandIn + compile.command.source;
  step.inputs = {{source}};
  step.inspect = [](const Step&, const fs::path& dir, Exit& exit, const Trace&) {
    exit.output = replace_all(replace_all(exit.output, dir.native(), "."), kStandIn, "");
    return Reads{};
  };
  // The scheduler runs the archs in parallel itself, and --threads adds redirections to the plan.
  Invocation command = compile.command;
  std::erase_if(command.flags, [](const Flag& flag) { return flag.has(kThreads); });
  // --keep gives the intermediate files fixed names.
  step.argv = command.with({"--dryrun", "--keep", "-c", source, "-o", "unit.o"});
  return step;
}

Output add_nvcc_steps(Graph& graph, const Compile& compile, const Outcome& plan) {
  const Invocation& command = compile.command;
  if (const std::string why = reason_to_run_whole(compile.blank, command.flags);
      !why.empty() || !plan.ok())
    return {add_whole(graph, compile, why.empty() ? "nvcc gave no plan" : why)};
  const auto unit =
      std::make_shared<SplitCompile>(SplitCompile{compile, parse_nvcc_plan(plan.result.log)});
  const auto ccbin = std::ranges::find(command.driver, "-ccbin");
  unit->split =
      split_nvcc_plan(unit->plan, ccbin == command.driver.end() ? "gcc" : ccbin[1], command.source);
  if (!unit->split.obstacle.empty()) return {add_whole(graph, compile, unit->split.obstacle)};
  append_new(compile.notes->messages, unit->plan.messages);
  const std::string uncut = reason_not_to_cut(command.flags);
  if (!uncut.empty()) note_uncut(compile, uncut);
  return {add_split(graph, unit, uncut.empty() ? compile.cuts : Cuts())};
}

}  // namespace km
