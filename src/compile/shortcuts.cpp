#include "compile/shortcuts.hpp"

#include "base/utf8.hpp"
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

UnitBuild UnitBuild::without_cuts(const std::string& reason, const std::string& arch) const {
  if (cuts.narrowing) fall_back("narrowing", reason, arch);
  if (cuts.slicing) fall_back("slicing", reason, arch);
  return {target, unit, fallbacks};
}

UnitBuild UnitBuild::without_cuts(const Step& cause, const std::string& log) const {
  return without_cuts(cause.action ? log : "the cut text does not compile: " + first_error(log),
                      cause.detail.starts_with("compute_") ? cause.detail : "");
}

UnitBuild plan_cuts(const Target& target, const Unit& unit, bool includes_framework,
                    std::vector<Fallback>& fallbacks) {
  if (!includes_framework && !target.shortcuts.always) return {target, unit, fallbacks};
  const UnitBuild build{target, unit, fallbacks, target.shortcuts.cuts};
  const auto ruled_out_by = [&](const std::string& flag, const char* effect) {
    return build.without_cuts(fmt::format("`{}` {}", flag, effect));
  };
  if (const std::string flag = relocatable_flag(target, unit); !flag.empty())
    return ruled_out_by(flag, "lets other units use any of its device code");
  if (const std::string flag = flag_like(
          target, unit, {"-G", "--device-debug", "--keep-device-functions", "-keep-device"});
      !flag.empty()) {
    return ruled_out_by(flag, "puts unused declarations into the device code");
  }
  // The argument for the cuts is about the language that the front end reads by default.
  if (const std::string flag = flag_like(target, unit, {"-Xcicc", "--cicc-options"}); !flag.empty())
    return ruled_out_by(flag, "may change what the device passes see");
  return build;
}

}  // namespace km
