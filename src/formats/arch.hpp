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
  // A Jetson board shares machine code with no other GPU of its major version.
  bool is_jetson() const;
  auto operator<=>(const Arch&) const = default;
};

using Archs = std::vector<Arch>;

// One arch, or those of a name that Torch knows, such as "Ampere".
std::optional<Archs> parse_archs(std::string_view word);

// Sorted, each arch once; it keeps +PTX if any duplicate had it.
Archs merge_archs(Archs archs);

// Whether machine code, or PTX, for `code` serves the GPU.
bool machine_code_runs(const Arch& code, const Arch& gpu);
bool ptx_runs(const Arch& code, const Arch& gpu);
// Whether the machine code or the PTX of any of `archs` does.
bool any_runs(const Archs& archs, const Arch& gpu);

// A kernel table's archs, without the plain ones that a suffixed twin leaves no GPU to serve.
Archs select_archs(const Archs& listed);

// The members of `own` that serve the GPUs in `wanted`, with PTX where that is wanted. If none
// does, the lowest: the binding still needs the table's symbols.
Archs narrow_archs(const Archs& own, const Archs& wanted);

}  // namespace km
