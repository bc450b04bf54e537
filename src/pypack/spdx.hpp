// SPDX licence expressions, as PEP 639 takes them.
#pragma once

#include "base/text.hpp"

namespace km {

struct LicenseExpression {
  std::string text;  // with operators and known names in their usual case
  Strings unknown;   // well-formed names that data/packaging.toml lacks

  static std::optional<LicenseExpression> parse(std::string_view written);
};

}  // namespace km
