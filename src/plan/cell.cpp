#include "plan/cell.hpp"

#include "plan/arch_choice.hpp"

namespace km {
namespace {

// A project's flags are those of its releases. Beside -G, ptxas refuses to optimise, and nvcc warns
// of -lineinfo.
Strings for_debugging(const Strings& words) {
  Strings kept;
  for (const Flag& flag : parse_flags(words)) {
    if (flag.forwarded || flag.has(kLineInfo) || (flag.name == "-D" && flag.value == "NDEBUG") ||
        flag.has(kOptimises))
      continue;
    if (!flag.has(kForwards) || !has_effect(flag.words, kOptimises)) {
      append(kept, flag.words);
      continue;
    }
    const Strings rest = for_debugging(split(flag.value, ", "));
    const bool joined = flag.name.ends_with(',');
    if (!rest.empty())
      kept.push_back(fmt::format("{}{}{}", flag.name, joined ? "" : "=", join(rest, ",")));
  }
  return kept;
}

}  // namespace

Strings CellBinary::flags_of(const Unit& unit) const {
  const bool cuda = unit.language == Language::cuda;
  Strings flags = user.debug ? for_debugging(unit.flags) : unit.flags;
  if (user.debug) append(flags, cuda ? Strings{"-g", "-G"} : Strings{"-g"});
  append(flags, cuda ? user.nvcc : unit.language == Language::c ? user.c : user.cxx);
  return flags;
}

Strings CellBinary::link_flags() const {
  Strings flags = spec->link.flags;
  if (user.debug)
    std::erase_if(flags, [](const std::string& flag) {
      return is_one_of(flag, {"-s", "-Wl,-s", "-Wl,-S", "-Wl,--strip-all", "-Wl,--strip-debug"});
    });
  append(flags, user.link);
  if (spec->kind != BinaryKind::executable) drop_harmful_flags(flags);
  return flags;
}

std::string Cell::flags_digest() const {
  return compiled() ? user_flags_digest(needs.cuda.has_value(), debug()) : "";
}

Archs CellBinary::archs_of(const Unit& unit) const {
  Archs all = unit.archs;
  if (unit.language != Language::cuda) return all;
  Strings flags = user.nvcc_before;
  append(flags, flags_of(unit));
  append_new(all, archs_of_flags(flags, gpus));
  return all;
}

Archs CellBinary::archs() const {
  Archs all;
  const Unit* parsed = nullptr;
  for (const Unit& unit : units) {
    // Thousands of units may have the same flags.
    const bool same = parsed != nullptr && parsed->flags == unit.flags;
    append_new(all, same ? unit.archs : archs_of(unit));
    if (unit.language == Language::cuda) parsed = &unit;
  }
  return merge_archs(all);
}

Archs Cell::archs() const {
  Archs all;
  for (const CellBinary& binary : binaries) append(all, binary.archs());
  return merge_archs(all);
}

std::string Cell::flavor() const {
  const std::string backend = variant.compute_name();
  if (variant.framework != Framework::torch) return backend;
  // Later ones have one ABI.
  const bool names_abi =
      variant.cxx98 || (variant.version < Version(2, 7) && variant.os == "linux");
  return fmt::format("torch{}-{}{}", variant.version.compact(),
                     names_abi ? fmt::format("{}-", cxx_abi_name(variant.cxx98)) : "", backend);
}

std::string Cell::name() const {
  if (!project->hub && variant.cpu.empty())
    return variant.backend.empty() ? "any" : variant.backend;
  return (project->hub ? variant.name()
                       : flavor() + "-" + variant.cpu + (prebuilt ? "-" + variant.os : "")) +
         (python ? "-py" + python->compact() : "");
}

}  // namespace km
