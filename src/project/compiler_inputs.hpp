// The files that compiling and linking a project may read, found with no compiler, so that every
// machine and every cell gets the same answer.
#pragma once

#include "project/project.hpp"
#include "project/source_tree.hpp"

namespace km {

// Paths are from the root, and may lead out of it. What an absolute one leads to is the machine's
// to provide, and is left out: see `machine_inputs`.
struct CompilerInputs {
  // The sources, the files and libraries that flags name, and all that an `#include` may reach,
  // whatever its condition.
  SourceFiles files;
  Strings included;  // those of them that only an `#include` names
  Strings folders;   // to search, by `include` or by a flag
  // An `#include MACRO` may mean any C, C++ or CUDA file, and a macro's `.incbin` any file that a
  // string names.
  SourceFiles possible;
  Strings absolute;  // the files of this machine that sources include by such a path
};

CompilerInputs compiler_inputs(const Project& project, SourceTree& tree);

// What the compilers may read by an absolute path, so that it may differ between machines.
struct MachineInputs {
  Strings named;  // the folders and files in the manifest and sources that this machine has
  Strings files;
};

// `included` is `CompilerInputs::absolute`.
MachineInputs machine_inputs(const Project& project, SourceTree& tree, const Strings& included);

}  // namespace km
