#include "pipeline/signatures.hpp"

#include "base/hash.hpp"

namespace km {
namespace {

std::string goal_settings(const Goal& goal, Language language) {
  // Taken apart, so that a new member cannot be forgotten here. The cell, the binary, the id and
  // the flags reach a unit's steps through the command; site-packages reaches only the link.
  const auto& [cell, binary, toolchain, id, for_here, shortcuts, program, site_packages] = goal;
  const auto& [plain, narrowing, slicing, probing, always] = shortcuts;  // no key holds a probe
  const bool cuda = language == Language::cuda;
  const Strings argv = goal.command({.language = language}).with({});
  const Step step = new_step(goal, "", "");

  Strings surroundings;
  for (const auto& [name, value] : step.env) append(surroundings, {name, value});
  for (const Mount& mount : step.paths.mounts)
    append(surroundings, {mount.name, for_here ? mount.dir : ""});
  for (const Input& header : generated_headers(goal))
    append(surroundings, {header.name, header.text});
  return sha256_parts({program, step.tool, native_cpu(argv), cuda ? toolchain.cuda->id : "",
                       sha256_parts(argv), sha256_parts(surroundings),
                       fmt::format("{} {} {} {} {} {}", static_cast<int>(language), plain,
                                   narrowing, slicing, always, toolchain.pinned())});
}

auto all_but_path(const Unit& unit) {
  const auto& [path, language, include, flags, archs, cutlass] = unit;
  return std::tie(language, include, flags, archs, cutlass);
}

}  // namespace

Signatures::Signatures(const Goal& goal) : goal_(goal) {
  for (const Unit& unit : goal.binary.units) {
    if (!settings_.contains(unit.language))
      settings_[unit.language] = goal_settings(goal, unit.language);
  }
}

// No argument can hold a NUL.
void Signatures::spell(const Unit& unit, std::string& text) const {
  const auto& [path, language, include, flags, archs, cutlass] = unit;
  const auto add = [&](char label, const std::string& value) {
    ((text += label) += value) += '\0';
  };
  add('S', settings_.at(language));
  add('N', native_cpu(flags));
  add('P', path);
  add('C', cutlass);
  for (const std::string& folder : include) add('I', folder);
  for (const std::string& flag : flags) add('F', flag);
  for (const Arch& arch : archs) add(arch.ptx ? 'X' : 'A', arch.code());
}

std::string Signatures::of(const Unit& unit) const {
  std::string text;
  spell(unit, text);
  return sha256(text);
}

std::string Signatures::of_all() const {
  std::string text;
  const Unit* last = nullptr;
  for (const Unit& unit : goal_.binary.units) {
    if (last != nullptr && all_but_path(unit) == all_but_path(*last)) {
      ((text += '=') += unit.path) += '\0';
    } else {
      spell(unit, text);
    }
    last = &unit;
  }
  Strings parts{sha256(text)};
  for (const Tree& tree : goal_.toolchain.trees()) parts.push_back(tree.seal);
  return sha256_parts(parts);
}

}  // namespace km
