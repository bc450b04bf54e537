#include "compile/recipes.hpp"

#include "base/hash.hpp"

namespace km {
namespace {

bool names_this_cpu(const Strings& flags) {
  return std::ranges::any_of(flags, [](const std::string& flag) { return has(flag, "=native"); });
}

std::string target_settings(const Target& target, Language language, bool native) {
  // Taken apart, so that a new member cannot be forgotten here. The cell, the binary, the id and
  // the flags reach a unit's steps through the command; site-packages reaches only the link.
  const auto& [cell, binary, toolchain, id, plain, nvcc_before, nvcc_after, shortcuts, program,
               site_packages] = target;
  const auto& [cuts, always] = shortcuts;
  const auto& [narrowing, slicing] = cuts;
  const Unit blank{.language = language};
  const bool cuda = language == Language::cuda;
  const Strings argv = (cuda ? nvcc_command(target, blank) : host_command(target, blank)).with({});
  Step step = new_step(target, "", "");
  if (native || names_this_cpu(argv)) set_command(step, {"-march=native"});

  Strings surroundings;
  for (const auto& [name, value] : step.env) append(surroundings, {name, value});
  for (const Mount& mount : step.mounts) surroundings.push_back(mount.name);
  for (const Input& header : generated_headers(target))
    append(surroundings, {header.name, header.text});
  return sha256_parts({program, step.tool, cuda ? toolchain.cuda->id : "", sha256_parts(argv),
                       sha256_parts(surroundings),
                       fmt::format("{} {} {} {} {} {}", static_cast<int>(language), plain,
                                   narrowing, slicing, always, toolchain.pinned())});
}

}  // namespace

Recipes::Recipes(const Target& target) : target_(target) {
  const std::vector<Unit>& units = target.binary.units;
  const bool native =
      std::ranges::any_of(units, [](const Unit& unit) { return names_this_cpu(unit.flags); });
  for (const Unit& unit : units) {
    if (!settings_.contains(unit.language))
      settings_[unit.language] = target_settings(target, unit.language, native);
  }
}

// No argument can hold a NUL.
void Recipes::spell(const Unit& unit, std::string& text) const {
  const auto& [path, language, include, flags, archs, cutlass] = unit;
  const auto add = [&](char label, const std::string& value) {
    ((text += label) += value) += '\0';
  };
  add('S', settings_.at(language));
  add('P', path);
  add('C', cutlass);
  for (const std::string& folder : include) add('I', folder);
  for (const std::string& flag : flags) add('F', flag);
  for (const Arch& arch : archs) add(arch.ptx ? 'X' : 'A', arch.code());
}

std::string Recipes::of(const Unit& unit) const {
  std::string text;
  spell(unit, text);
  return sha256(text);
}

std::string Recipes::of_all() const {
  std::string text;
  for (const Unit& unit : target_.binary.units) spell(unit, text);
  Strings parts{sha256(text)};
  for (const Tree& tree : target_.toolchain.trees()) parts.push_back(tree.seal);
  return sha256_parts(parts);
}

}  // namespace km
