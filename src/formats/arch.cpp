#include "formats/arch.hpp"

#include <map>

namespace km {
namespace {

// Of those whose code runs on the GPU, the highest; machine code goes before PTX.
const Arch* best_for(const Archs& archs, const Arch& gpu) {
  const auto rank = [&](const Arch& arch) { return std::pair(machine_code_runs(arch, gpu), arch); };
  const Arch* best = nullptr;
  for (const Arch& arch : archs) {
    if (!any_runs({arch}, gpu)) continue;
    if (best == nullptr || rank(*best) < rank(arch)) best = &arch;
  }
  return best;
}

}  // namespace

std::optional<Arch> Arch::parse(std::string_view text) {
  std::string digits = lower(trim(text));
  Arch arch;
  if (digits.starts_with("sm")) digits.erase(0, digits.starts_with("sm_") ? 3 : 2);
  arch.ptx = digits.ends_with("+ptx");
  if (arch.ptx) digits.resize(digits.size() - 4);
  if (digits.ends_with('a') || digits.ends_with('f')) {
    arch.suffix = digits.back();
    digits.pop_back();
  }
  if (digits.size() >= 3 && digits[digits.size() - 2] == '.') digits.erase(digits.size() - 2, 1);
  const auto number = parse_number(digits);
  if (!number || *number < 30 || *number > 299) return std::nullopt;
  arch.number = static_cast<int>(*number);
  // No toolkit has these.
  if (arch.suffix != 0 && arch.number < (arch.suffix == 'a' ? 90 : 100)) return std::nullopt;
  return arch;
}

bool Arch::is_jetson() const { return contains(std::vector{53, 62, 72, 87, 101}, number); }

std::optional<Archs> parse_archs(std::string_view word) {
  // As torch.utils.cpp_extension expands them.
  static const std::map<std::string, Strings> names{
      {"kepler", {"3.5+PTX"}},
      {"kepler+tesla", {"3.7"}},
      {"maxwell", {"5.0", "5.2+PTX"}},
      {"maxwell+tegra", {"5.3"}},
      {"pascal", {"6.0", "6.1+PTX"}},
      {"volta", {"7.0+PTX"}},
      {"volta+tegra", {"7.2"}},
      {"turing", {"7.5+PTX"}},
      {"ampere", {"8.0", "8.6+PTX"}},
      {"ampere+tegra", {"8.7"}},
      {"ada", {"8.9+PTX"}},
      {"hopper", {"9.0+PTX"}},
      {"blackwell", {"10.0", "10.3", "12.0", "12.1+PTX"}},
      {"blackwell+tegra", {"11.0"}}};
  const auto named = names.find(lower(trim(word)));
  Archs archs;
  for (const std::string& text :
       named == names.end() ? Strings{std::string(word)} : named->second) {
    const auto arch = Arch::parse(text);
    if (!arch) return std::nullopt;
    archs.push_back(*arch);
  }
  return archs;
}

std::string Arch::code() const {
  return suffix == 0 ? std::to_string(number) : std::to_string(number) + suffix;
}

std::string Arch::str() const {
  return code().insert(std::to_string(major()).size(), ".") + (ptx ? "+PTX" : "");
}

Archs merge_archs(Archs archs) {
  std::sort(archs.begin(), archs.end());
  Archs merged;
  for (const Arch& arch : archs) {
    if (!merged.empty() && merged.back().code() == arch.code()) merged.pop_back();
    merged.push_back(arch);
  }
  return merged;
}

bool machine_code_runs(const Arch& code, const Arch& gpu) {
  if (code.suffix == 'a' || code.is_jetson() || gpu.is_jetson()) return code.number == gpu.number;
  return code.major() == gpu.major() && code.number <= gpu.number;
}

bool ptx_runs(const Arch& code, const Arch& gpu) {
  return code.suffix != 0 ? machine_code_runs(code, gpu) : code.number <= gpu.number;
}

bool any_runs(const Archs& archs, const Arch& gpu) {
  return std::ranges::any_of(archs, [&](const Arch& arch) {
    return machine_code_runs(arch, gpu) || (arch.ptx && ptx_runs(arch, gpu));
  });
}

Archs select_archs(const Archs& listed) {
  Archs selected = merge_archs(listed);
  std::erase_if(selected, [&](const Arch& arch) {
    // Hopper has one GPU; later generations have several.
    const Arch twin{arch.number, arch.number == 90 ? 'a' : 'f'};
    return arch.suffix == 0 && !arch.ptx &&
           std::ranges::count(listed, twin.code(), &Arch::code) > 0;
  });
  return selected;
}

Archs narrow_archs(const Archs& own, const Archs& wanted) {
  Archs kept;
  for (const Arch& gpu : wanted) {
    Archs serving;
    for (const Arch& arch : own) {
      if (arch.number == gpu.number) serving.push_back(arch);
    }
    const Arch* best = best_for(own, gpu);
    if (serving.empty() && best != nullptr) serving = {*best};
    for (Arch& arch : serving) arch.ptx |= gpu.ptx && (arch.suffix == 0 || gpu.suffix != 0);
    append(kept, serving);
  }
  if (kept.empty() && !own.empty()) kept.push_back(*std::min_element(own.begin(), own.end()));
  return merge_archs(kept);
}

}  // namespace km
