#include "objects/relinking.hpp"

#include <map>

#include "formats/gpu_support.hpp"

namespace km {
namespace {

// PTX that runs just where both do.
std::optional<Arch> where_both_run(const Arch& a, const Arch& b) {
  Arch both{std::max(a.number, b.number)};
  if (!ptx_runs(a, both) || !ptx_runs(b, both)) return std::nullopt;
  both.suffix = a.suffix == 'a' || b.suffix == 0 ? a.suffix : b.suffix;
  return both;
}

}  // namespace

void Relinking::add(const Fatbin& relocatable) {
  if (relocatable.empty()) return;
  std::map<Arch, Version> oldest;
  const auto offer = [&](const Arch& arch, const Version& version) {
    Version& known = oldest.try_emplace(arch, version).first->second;
    known = std::min(known, version);
  };
  for (const FatbinEntry& entry : relocatable) {
    if (entry.kind != FatbinEntry::Kind::ptx) continue;
    if (!started_) offer(entry.arch, entry.ptx_version);
    for (const PtxCode& code : ptx_) {
      if (const auto arch = where_both_run(code.arch, entry.arch))
        offer(*arch, std::max(code.version, entry.ptx_version));
    }
    // No toolkit has so many; a damaged file must not take quadratic time.
    if (oldest.size() > 256) break;
  }
  started_ = true;
  ptx_.clear();
  for (const auto& [arch, version] : oldest) ptx_.push_back({arch, version});
}

}  // namespace km
