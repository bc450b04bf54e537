#include "pipeline/verify_steps.hpp"

#include "base/error.hpp"

namespace km {
namespace {

constexpr const char* kWhy = "--verify builds and compares every time";
constexpr const char* kArchList = "_generated/arch_list.h";

// nvcc's lead is the last arch on its command line. Flags that add archs hide which that is.
std::optional<Arch> lead_arch(const Goal& goal, const Unit& unit) {
  const bool own_archs = !spelling_of(goal.own_flags(unit), kNamesArchs | kListsFlags).empty();
  if (own_archs || unit.archs.empty()) return std::nullopt;
  return unit.archs.back();
}

// CUB and Thrust name their namespaces after the list, so it must stay that of the whole build.
std::string arch_list_header(const Archs& archs) {
  Strings numbers;
  for (const Arch& arch : merge_archs(archs))
    append_new(numbers, {std::to_string(arch.number * 10)});
  return fmt::format("#undef __CUDA_ARCH_LIST__\n#define __CUDA_ARCH_LIST__ {}\n",
                     join(numbers, ","));
}

Output add_reference(Graph& graph, const Goal& goal, Unit unit, const std::optional<Arch>& lead,
                     StepCache& cache) {
  const Archs archs = unit.archs;
  const bool alone = lead && archs.size() > 1;
  if (alone) {
    unit.archs = {*lead};
    // Unlike -include, this is read before the cuda_runtime.h that nvcc forces in.
    unit.flags.push_back(fmt::format("-Xcompiler=-imacros,{}", kArchList));
  }
  CompileNotes none;
  Compile plain = compile_of(goal, unit, [](const fs::path&, const Unit&) { return false; }, none);
  plain.blank.uncached = kWhy;
  plain.blank.huge_pages = false;
  plain.real_paths = false;
  plain.kept.clear();
  if (alone) plain.generated.push_back({.name = kArchList, .text = arch_list_header(archs)});
  const Output object = add_compiles(graph, {plain}, cache, {})[0];
  graph[object.step].kind = "reference";
  if (alone) graph[object.step].detail = "sm_" + lead->code();
  return object;
}

[[noreturn]] void report(const std::string& source, const std::vector<Difference>& differences) {
  constexpr size_t kShown = 12;
  std::string message = fmt::format("{} is not compiled to what --plain gives:", source);
  for (size_t i = 0; i < std::min(differences.size(), kShown); ++i) {
    message += fmt::format("\n  {}: {}", differences[i].where, differences[i].what);
  }
  if (differences.size() > kShown) {
    message += fmt::format("\n  and {} more, which --report lists", differences.size() - kShown);
  }
  throw Error(
      message,
      "build with `--no-shortcuts narrowing,slicing,probing`, or failing that with `--plain`");
}

}  // namespace

UnitCheck add_verify_steps(Graph& graph, const Goal& goal, const Unit& unit, Output object,
                           VerifyMode mode, StepCache& cache) {
  CompareOptions options{.device_code = unit.language == Language::cuda};
  if (options.device_code && mode == VerifyMode::lead) options.only = lead_arch(goal, unit);
  const auto result = std::make_shared<std::optional<Comparison>>();

  Step step = new_step(goal, "verify", unit.path);
  step.inputs = {{"built.o", object},
                 {"reference.o", add_reference(graph, goal, unit, options.only, cache)}};
  step.uncached = kWhy;
  step.action = [result, options, source = unit.path](const fs::path& dir) {
    *result = compare_objects(read_file(dir / "built.o"), read_file(dir / "reference.o"), options);
    if (!(*result)->differences.empty()) report(source, (*result)->differences);
    return std::string();
  };
  return {add_step(graph, std::move(step)), result};
}

}  // namespace km
