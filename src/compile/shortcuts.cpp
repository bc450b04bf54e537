#include "compile/shortcuts.hpp"

#include "base/utf8.hpp"
#include "cut/narrow.hpp"
#include "engine/diagnostics.hpp"

namespace km {
namespace {

std::string first_error(std::string_view log) {
  constexpr size_t kLongest = 300;
  const auto all = lines(trim(log));
  const auto found = std::ranges::find_if(all, [](auto line) { return has(line, "error"); });
  return std::string(cut_utf8(found != all.end() ? *found : trim(log), kLongest));
}

}  // namespace

Fallback placed_in(const Target& target, Fallback fallback) {
  fallback.cell = target.cell.name();
  fallback.project = target.cell.project->name;
  fallback.reason = with_real_paths(new_step(target, "", ""), fallback.logged);
  return fallback;
}

void UnitBuild::fall_back(const std::string& shortcut, const std::string& reason,
                          const std::string& arch) const {
  const Fallback fallback{.unit = unit.path, .shortcut = shortcut, .arch = arch, .logged = reason};
  append_new(fallbacks, {placed_in(target, fallback)});
}

void UnitBuild::fall_back(const std::string& shortcut, const Step& cause, const std::string& log,
                          const std::string& arch) const {
  const std::string reason =
      cause.action ? log : "the cut text does not compile: " + first_error(log);
  fall_back(shortcut, reason, arch);
}

UnitBuild UnitBuild::without_narrowing(const Step& cause, const std::string& log) const {
  fall_back("narrowing", cause, log);
  return {target, unit, fallbacks, false, slice};
}

std::string flag_like(const Target& target, const Unit& unit,
                      std::initializer_list<std::string_view> prefixes) {
  for (const std::string& flag : target.own_flags(unit)) {
    for (const std::string& part : flag_parts(flag)) {
      if (starts_with_any(part, prefixes) || starts_with_any(flag, prefixes)) return flag;
    }
  }
  return {};
}

UnitBuild plan_unit_build(const Target& target, const Unit& unit,
                          std::vector<Fallback>& fallbacks) {
  UnitBuild build{target, unit, fallbacks};
  if (!reason_to_run_whole(target, unit).empty() || unit.language == Language::c) return build;
  build.narrow = target.shortcuts.narrowing;
  build.slice = target.shortcuts.slicing && unit.language == Language::cuda;
  const auto rule_out = [&](bool& wanted, const char* shortcut, const char* effect,
                            std::initializer_list<std::string_view> prefixes) {
    const std::string flag = flag_like(target, unit, prefixes);
    if (!wanted || flag.empty()) return;
    wanted = false;
    build.fall_back(shortcut, fmt::format("`{}` {}", flag, effect));
  };
  for (const auto& [wanted, name] :
       {std::pair{&build.narrow, "narrowing"}, {&build.slice, "slicing"}}) {
    rule_out(*wanted, name, "puts unused declarations into the binary",
             {"-G", "--device-debug", "-fkeep-", "--keep-device-functions", "-keep-device",
              "-fno-eliminate-unused"});
    rule_out(*wanted, name, "drops the line markers that say whose text is whose", {"-P"});
  }
  rule_out(build.narrow, "narrowing", "puts unused functions into the binary", {"-O0"});
  if (const std::string flag = relocatable_flag(target, unit); build.slice && !flag.empty()) {
    build.slice = false;
    build.fall_back("slicing",
                    fmt::format("`{}` lets other units use any of its device code", flag));
  }
  return build;
}

HeaderRoots header_roots(const Target& target) {
  HeaderRoots roots{.framework = {target.framework_path("")},
                    .toolkit = {"_cutlass/", "_python/"},
                    .project = {"_src/", "_generated/"}};
  if (const auto& cuda = target.toolchain.cuda) {
    roots.toolkit.push_back(cuda->tree.dir.empty() ? cuda->include + "/" : target.cuda_path(""));
  }
  return roots;
}

Step new_cutting_step(const UnitBuild& build, const std::string& kind, const std::string& detail) {
  Step step = new_step(build.target, kind, build.unit.path);
  step.detail = detail;
  step.tool = build.target.program;
  step.env.clear();
  step.argv = {kind};
  const HeaderRoots roots = header_roots(build.target);
  for (const Strings* list : {&roots.framework, &roots.toolkit, &roots.project})
    step.argv.push_back(join(*list, "\n"));
  step.trial = true;
  step.seconds = 0.3;
  step.memory = uint64_t{256} << 20;
  return step;
}

// Such a text needs about this much in all, so GCC need never collect garbage: a fifth less time.
Strings narrowed_compile_flags(const UnitBuild& build) {
  if (!build.narrow || !build.target.toolchain.pinned()) return {};
  return {"--param=ggc-min-heapsize=786432"};
}

Output add_narrowing(Graph& graph, const UnitBuild& build, Output preprocessed,
                     const std::string& detail) {
  if (!build.narrow) return preprocessed;
  Step step = new_cutting_step(build, "narrow", detail);
  step.inputs = {{"whole.ii", preprocessed}};
  step.outputs = {"narrow.ii"};
  step.action = [roots = header_roots(build.target)](const fs::path& dir) {
    write_file(dir / "narrow.ii", narrow(MappedFile(dir / "whole.ii").bytes(), roots));
    return std::string();
  };
  return {add_step(graph, std::move(step))};
}

}  // namespace km
