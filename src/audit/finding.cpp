#include "audit/finding.hpp"

#include "audit/symbols.hpp"
#include "base/embedded.hpp"
#include "formats/document.hpp"

namespace km {
namespace {

constexpr size_t kShown = 20;

}  // namespace

const std::vector<FindingCode>& finding_codes() {
  static const auto codes = [] {
    std::vector<FindingCode> all;
    const Value table = parse_toml(embedded("audit/codes.toml"), "codes.toml");
    for (const Severity severity : {Severity::error, Severity::warning}) {
      for (const Value& code :
           table.find(severity == Severity::error ? "error" : "warning").entries())
        all.push_back({code.key(), severity, code.string()});
    }
    return all;
  }();
  return codes;
}

Strings finding_code_names() {
  Strings names;
  for (const FindingCode& code : finding_codes()) names.push_back(code.name);
  return names;
}

Strings checked_codes(Strings codes) {
  for (const std::string& code : codes) {
    if (contains(finding_code_names(), code)) continue;
    throw InputError(fmt::format("--allow cannot be \"{}\"", code),
                     suggest(code, finding_code_names()));
  }
  return codes;
}

Severity Finding::severity() const {
  const auto found = std::ranges::find(finding_codes(), code, &FindingCode::name);
  if (found == finding_codes().end()) throw std::logic_error("no such finding code: " + code);
  return found->severity;
}

Strings few(Strings items) {
  if (items.size() <= kShown) return items;
  items[kShown] = fmt::format("and {} more", items.size() - kShown);
  items.resize(kShown + 1);
  return items;
}

Strings few_symbols(const Strings& names) {
  const Strings shown = few(names);
  Strings bare;
  for (const std::string& name : shown) bare.push_back(name.substr(0, name.find('\t')));
  Strings spelled = spell(bare);
  for (size_t i = 0; i < shown.size(); ++i) {
    if (shown[i].size() > bare[i].size())
      spelled[i] += fmt::format(" ({})", shown[i].substr(bare[i].size() + 1));
  }
  return spelled;
}

Strings allowed_codes(const fs::path& root) {
  if (root.empty() || !is_file(root / "pyproject.toml")) return {};
  const Value table =
      read_toml(root / "pyproject.toml").find("tool").find("kernmill").find("audit");
  table.allow_only({"allow"});
  return table.find("allow").choices(finding_code_names());
}

fs::path project_around(const fs::path& artifact) {
  // No deeper than build/VARIANT/library or dist/VARIANT/wheel.
  fs::path dir = fs::absolute(artifact).lexically_normal();
  if (!dir.has_filename()) dir = dir.parent_path();
  for (int level = 0; level <= 3; ++level, dir = dir.parent_path()) {
    if (is_file(dir / "pyproject.toml") || is_file(dir / "build.toml")) return dir;
  }
  return {};
}

}  // namespace km
