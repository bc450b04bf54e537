#pragma once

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

struct Finding {
  std::string code;
  std::string file;     // within the artifact; empty if it concerns the whole
  std::string message;  // goes on from the file's name: "needs GLIBC_2.34, ..."
  Strings evidence;
  std::string fix;

  Severity severity() const;
};

using Findings = std::vector<Finding>;

}  // namespace km
