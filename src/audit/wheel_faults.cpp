#include "audit/wheel_faults.hpp"

#include "base/utf8.hpp"

namespace km {
namespace {

constexpr size_t kMaxEvidence = 20;

}  // namespace

void WheelFaults::add(const WheelRule& rule, std::string_view file, std::string_view evidence) {
  const auto [entry, is_new] = tallies_.try_emplace({&rule, std::string(file)}, findings_.size());
  if (is_new) findings_.push_back({rule.code, printable(file), rule.message, {}, rule.fix});
  Tally& tally = entry->second;
  if (++tally.count <= kMaxEvidence) findings_[tally.index].evidence.push_back(printable(evidence));
}

void WheelFaults::move_to(Findings& findings) {
  for (const auto& [key, tally] : std::exchange(tallies_, {})) {
    if (tally.count <= kMaxEvidence) continue;
    findings_[tally.index].evidence.push_back(
        fmt::format("and {} more", tally.count - kMaxEvidence));
  }
  append(findings, std::exchange(findings_, {}));
}

}  // namespace km
