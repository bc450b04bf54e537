// The compilers' command lines: for a build.toml as kernel-builder's release builds have them, and
// for a target as Torch's CUDAExtension does.
#pragma once

#include "cut/cut.hpp"
#include "engine/step.hpp"
#include "plan/arch_choice.hpp"

namespace km {

struct Shortcuts {
  Cuts cuts{.narrowing = true, .slicing = true};
  bool always = false;  // even where they may not pay
};

// One binary of a cell, ready to be turned into steps.
struct Target {
  const Cell& cell;   // of the plan, which outlives it
  CellBinary binary;  // empty if the cell compiles nothing
  Toolchain toolchain;
  std::string id;  // the extension's
  bool plain = false;
  Strings nvcc_before;  // NVCC_PREPEND_FLAGS
  Strings nvcc_after;   // NVCC_APPEND_FLAGS
  Shortcuts shortcuts;
  std::string program;        // identifies kernmill itself, by content
  std::string site_packages;  // to search at load time, for an editable install

  std::string library_name() const;
  std::string cxx() const;
  std::string cc() const;
  // A file of the CUDA toolkit, as a step sees it.
  std::string cuda_path(const std::string& path) const;
  std::string framework_path(const std::string& path) const;
  // The flags that the user gave for the unit, in its table or the environment.
  Strings own_flags(const Unit& unit) const;
};

struct CompileCommand {
  Strings driver;
  Strings preprocessor;  // defines and include paths
  Strings options;

  Strings with(const Strings& mode) const;
};

// What nvcc adds by itself, for other compilers.
Strings toolkit_include_flags(const Target& target);
CompileCommand host_command(const Target& target, const Unit& unit);
CompileCommand nvcc_command(const Target& target, const Unit& unit);

// With `{root}` as a step sees the project's folder.
Strings with_root(Strings flags);
// Where a step finds the unit's source.
std::string source_path(const Unit& unit);
// A step of `target` that sees the project and every toolchain.
Step new_step(const Target& target, std::string kind, std::string unit);
// Also ties a step with `-march=native` to this kind of CPU.
void set_command(Step& step, Strings argv);
// They change how soon GCC finishes, and nothing that it writes.
Strings quicker_gcc_flags(const Target& target, const Unit& unit);
// What a preprocessor needs besides the mounts.
std::vector<Input> generated_headers(const Target& target);

// The flag that makes a unit's device code relocatable, or empty.
std::string relocatable_flag(const Target& target, const Unit& unit);
// The options that nvcc forwards inside a flag, as in -Xcompiler=-a,-b, or the flag itself. None
// for a define or an include folder, whose value may hold anything.
Strings flag_parts(const std::string& flag);
// Whether any of the unit's flags, or any that one of them forwards, begins so. Returns it.
std::string flag_like(const Target& target, const Unit& unit,
                      std::initializer_list<std::string_view> prefixes);
// The first of `args` that makes a compiler read or write something that a key would miss.
std::string untrackable_flag(const Strings& args);
// Why a unit's compiler must run whole and uncached, or empty.
std::string reason_to_run_whole(const Target& target, const Unit& unit);

}  // namespace km
