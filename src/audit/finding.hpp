#pragma once

#include "base/files.hpp"
#include "base/text.hpp"

namespace km {

enum class Severity { error, warning };

// An entry of data/audit/codes.toml.
struct FindingCode {
  std::string name;
  Severity severity = Severity::error;
  std::string meaning;
};

const std::vector<FindingCode>& finding_codes();
Strings finding_code_names();
// Returns those of `--allow`, or throws InputError for one that is no code.
Strings checked_codes(Strings codes);

struct Finding {
  std::string code;
  std::string file;     // within the artifact; empty if it concerns the whole
  std::string message;  // goes on from the file's name: "needs GLIBC_2.34, ..."
  Strings evidence;
  std::string fix;

  Severity severity() const;
};

using Findings = std::vector<Finding>;

// The first few of `items`, then how many more there are.
Strings few(Strings items);
// `few`, spelled. Each may have a note after a tab.
Strings few_symbols(const Strings& names);

// The codes of `[tool.kernmill.audit] allow` in the pyproject.toml of `root`, if it has one.
Strings allowed_codes(const fs::path& root);
// The project that an artifact lies in, or empty: the nearest folder above it with a manifest.
fs::path project_around(const fs::path& artifact);

}  // namespace km
