#include "formats/arch.hpp"

namespace km {
namespace {

// The highest of `archs` whose code runs on the GPU `target`.
const Arch* best_for(const Archs& archs, const Arch& target, bool with_families) {
  const Arch* best = nullptr;
  for (const Arch& arch : archs) {
    const bool portable = arch.suffix == 0 || (with_families && arch.suffix == 'f');
    const bool runs = arch.major() == target.major() || (arch.ptx && arch.suffix == 0);
    if (!portable || !runs || arch.number > target.number) continue;
    if (best == nullptr || *best < arch) best = &arch;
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
  return arch;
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

Archs select_archs(const Archs& requests, const Archs& targets) {
  Archs selected;
  for (const Arch& target : targets) {
    const size_t before = selected.size();
    for (const Arch& request : requests) {
      if (request.suffix != 0 && request.number == target.number) selected.push_back(request);
    }
    if (selected.size() > before) continue;
    if (const Arch* best = best_for(requests, target, false)) selected.push_back(*best);
  }
  return merge_archs(selected);
}

Archs narrow_archs(const Archs& own, const Archs& wanted) {
  Archs kept;
  for (const Arch& gpu : wanted) {
    const size_t before = kept.size();
    for (const Arch& arch : own) {
      if (arch.number == gpu.number) kept.push_back(arch);
    }
    if (kept.size() > before) continue;
    if (const Arch* best = best_for(own, gpu, true)) kept.push_back(*best);
  }
  if (kept.empty() && !own.empty()) kept.push_back(*std::min_element(own.begin(), own.end()));
  return merge_archs(kept);
}

}  // namespace km
