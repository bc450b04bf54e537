#pragma once

#include <compare>

#include "base/text.hpp"

namespace km {

// A CUDA compute capability, such as 9.0a or 12.0+PTX.
struct Arch {
  int number = 0;   // 90 for 9.0
  char suffix = 0;  // 'a' (this GPU only), 'f' (its family) or none
  bool ptx = false;

  // Also takes "sm_90a" and "90".
  static std::optional<Arch> parse(std::string_view text);
  std::string str() const;
  // "90a".
  std::string code() const;
  int major() const { return number / 10; }
  auto operator<=>(const Arch&) const = default;
};

using Archs = std::vector<Arch>;

// Sorted, each arch once; it keeps +PTX if any duplicate had it.
Archs merge_archs(Archs archs);

// Which of a kernel table's `requests` are built for a list of targets, by kernel-builder's rule.
Archs select_archs(const Archs& requests, const Archs& targets);

// The members of `own` that serve the GPUs in `wanted`. If none does, the lowest: the binding
// still needs the table's symbols.
Archs narrow_archs(const Archs& own, const Archs& wanted);

}  // namespace km
