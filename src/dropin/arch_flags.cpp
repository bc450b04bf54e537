#include "dropin/arch_flags.hpp"

namespace km {
namespace {

// The virtual archs from which `gpu` gets its code.
Archs bases_for(const Archs& own, const Arch& gpu) {
  Archs bases;
  for (const Arch& arch : own) {
    if (arch.number == gpu.number && (gpu.suffix == 0 || arch.suffix != 0)) bases.push_back(arch);
  }
  if (!bases.empty()) return bases;
  if (own.empty() || std::ranges::count(own, gpu.number, &Arch::number) > 0)
    return {{gpu.number, gpu.suffix}};
  for (const Arch& arch : own) {
    if (ptx_runs(arch, gpu)) bases = {arch};
  }
  return bases;
}

}  // namespace

Archs own_archs(const Flags& flags) {
  Archs archs;
  for (const Flag& flag : with_effect(flags, kNamesArchs)) {
    if (flag.forwarded || is_one_of(flag.name, {"-code", "--gpu-code"})) continue;
    const size_t key = flag.value.find("arch=");
    const Strings words = split(flag.value.substr(key == std::string::npos ? 0 : key), "=,\"' ");
    const std::string name = words.empty() ? "" : words[words[0] == "arch" ? 1 % words.size() : 0];
    if (const auto arch = Arch::parse(name.substr(name.find('_') + 1))) archs.push_back(*arch);
  }
  return merge_archs(archs);
}

Strings with_known_archs(const Flags& flags, const Archs& known) {
  if (known.empty()) return words_of(flags);
  constexpr int kFirstEver = 20;  // no later arch's digits start like one from here up
  const int oldest = std::ranges::min(known, {}, &Arch::number).number;
  const auto is_lacking = [&](const Arch& arch) {
    return arch.number > oldest && std::ranges::count(known, arch.number, &Arch::number) == 0;
  };
  const bool any_left = !std::ranges::all_of(own_archs(flags), is_lacking);
  Strings words;
  for (const Flag& flag : flags) {
    if (flag.forwarded || (any_left && std::ranges::any_of(own_archs({flag}), is_lacking)))
      continue;
    for (std::string word : flag.words) {
      for (int old = kFirstEver; flag.has(kNamesArchs) && old < oldest; ++old)
        word = replace_all(word, fmt::format("_{}", old), fmt::format("_{}", oldest));
      words.push_back(word);
    }
  }
  return words;
}

Strings arch_flags(const Archs& own, const Archs& wanted) {
  Strings flags;
  const auto add = [&](const Arch& base, const std::string& code) {
    append_new(flags, {fmt::format("-gencode=arch=compute_{},code={}", base.code(), code)});
  };
  for (const Arch& gpu : wanted) {
    for (const Arch& base : bases_for(own, gpu)) {
      // A family's machine code already serves its later members.
      add(base, "sm_" + (base.suffix != 0 ? base : Arch{gpu.number}).code());
      if (gpu.ptx) add(base, "compute_" + base.code());
    }
  }
  if (flags.empty()) add(own.at(0), "sm_" + own.at(0).code());
  return flags;
}

}  // namespace km
