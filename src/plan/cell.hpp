#pragma once

#include "compilers/invocation.hpp"
#include "project/project.hpp"
#include "project/user_flags.hpp"
#include "toolchain/toolchain.hpp"

namespace km {

// One source file, with the settings of every table that lists it.
struct Unit {
  std::string path;
  Language language = Language::cxx;
  Strings include;
  Strings flags;
  Archs archs;
  std::string cutlass;  // which of `Needs::depends` it sees
  bool operator==(const Unit&) const = default;
};

// One library or program to link.
struct CellBinary {
  const BinarySpec* spec = nullptr;  // null only in the stand-in for a cell with no binary
  // In a wheel. For a kernel only its folder, with a final slash, and only if a wheel is made.
  // Empty for a static library.
  std::string path;
  Needs needs;
  int standard = 17;
  std::vector<Unit> units;
  UserFlags user;
  Strings groups;  // of a target: the labels of those that are built
  Strings macros;  // of those, and of the targets that it links to
  Archs gpus;      // that its toolkit has, for `-arch=all`
  bool operator==(const CellBinary&) const = default;

  // With those that the project's or the user's flags name.
  Archs archs_of(const Unit& unit) const;
  // Of all its units.
  Archs archs() const;
  // The project's own, and then the user's. nvcc also gets `user.nvcc_before`.
  Strings flags_of(const Unit& unit) const;
  Strings link_flags() const;
};

// A target that a cell does without.
struct Skip {
  const BinarySpec* spec = nullptr;
  std::string reason;  // empty if the user did not select it
};

// An arch that a cell, or one of its tables or targets, has no code for.
struct ArchGap {
  Arch arch;
  std::string note;
  bool unlisted = false;  // the toolkit has it, but the project's own list does not
  bool operator==(const ArchGap&) const = default;
};

// One point of the matrix: a variant, and all that goes into it.
struct Cell {
  const Project* project = nullptr;
  Variant variant;
  Needs needs;
  std::optional<PythonVersion> python;  // only where a target or the tag needs one
  bool exact_torch = false;             // its patch release was named
  std::vector<CellBinary> binaries;
  std::vector<Skip> skips;
  Strings notes;  // what a user might not expect
  Archs served;   // of the archs that were asked for, those that some unit has code for
  std::vector<ArchGap> gaps;
  bool prebuilt = false;       // by an export, on another machine
  std::string wheel_platform;  // the whole tag, if that was not Linux
  fs::path view;               // the project with its generated files, once they are made

  bool compiled() const { return !binaries.empty(); }
  bool debug() const { return compiled() && binaries[0].user.debug; }
  // Whether it is one of `python-only`.
  bool python_only() const { return variant.cpu.empty() && !project->wheel.python_only.empty(); }
  // Where its units' paths start.
  const fs::path& source_root() const { return view.empty() ? project->root : view; }
  Archs archs() const;
  // See `user_flags_digest`.
  std::string flags_digest() const;
  // What sets its wheel apart, besides the tags: "torch211-cu128", "torch26-cxx98-cpu" or "cu130".
  std::string flavor() const;
  // For a build.toml, the Hub's name of the variant. Otherwise like "cu130-x86_64-py312".
  std::string name() const;
};

}  // namespace km
