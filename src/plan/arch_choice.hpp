// Which archs a table or target is compiled for. Whatever it does not get as asked leaves a note.
#pragma once

#include "plan/cell.hpp"
#include "toolchain/table.hpp"

namespace km {

// For one CUDA cell.
class ArchChooser {
 public:
  // `wanted` is the user's list of archs, if any.
  ArchChooser(Cell& cell, const CudaSeries& toolkit, const Archs& wanted);

  // Empty if a target's flags name them instead. If the toolkit can compile for none, a target
  // gets nothing, and a kernel an InputError. A target's group also gets nothing if it has archs of
  // its own, and none serves a wanted GPU.
  std::optional<Archs> choose(const BinarySpec& spec, const SourceGroup& group);
  // Whether code for these would be built. For a group that has only host code.
  bool would_build(Archs archs) const;

 private:
  Archs supported(Archs archs);
  Archs named_by_flags(const Strings& flags, const Value& origin) const;
  void account(const std::string& title, const Archs& listed, const Archs& built);

  Cell& cell_;
  const CudaSeries& toolkit_;
  bool narrows_;
  Archs wanted_;  // that the toolkit has
};

// For messages: "[kernel.gemm]", "the group hopper of ops._C", or the target's name.
std::string group_title(const BinarySpec& spec, const SourceGroup& group);

// What nvcc's -gencode, -arch and -code flags compile for. `all` stands for `known`.
Archs archs_of_flags(const Strings& flags, const Archs& known);

}  // namespace km
