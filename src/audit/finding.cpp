#include "audit/finding.hpp"

#include "base/embedded.hpp"
#include "formats/document.hpp"

namespace km {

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

Severity Finding::severity() const {
  const auto found = std::ranges::find(finding_codes(), code, &FindingCode::name);
  if (found == finding_codes().end()) throw std::logic_error("no such finding code: " + code);
  return found->severity;
}

}  // namespace km
