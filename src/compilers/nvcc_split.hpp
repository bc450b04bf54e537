// Reads nvcc's plan as sub-steps linked by the files that they read and write:
//
//   once:      preprocess -> cudafe++
//   per arch:  preprocess -> cicc -> ptxas
//   finally:   fatbinary (all cubins and PTX) -> host compile (includes a stub and the fatbin)
//
// Anything else, in any command, means that nvcc runs whole.
#pragma once

#include "compilers/nvcc_plan.hpp"

namespace km {

struct SubStep {
  std::string kind;
  std::string detail;
  Strings argv;
  // Pairs of a file's name in the plan and its name in `argv`.
  std::vector<std::pair<std::string, std::string>> inputs;
  std::vector<std::pair<std::string, std::string>> outputs;

  bool has_line_tables() const { return contains(argv, "-generate-line-info"); }
};

struct NvccSplit {
  std::vector<SubStep> steps;  // the last makes the object
  std::string obstacle;        // if set, there are no steps
  std::string stub;            // the lead arch's, which the host compile includes
  std::string release;         // the toolkit's: "13.0"

  // The step that writes a file of the plan.
  const SubStep& maker(const std::string& file) const;
};

// The name under which cudafe++ and cicc must be given the module id.
inline constexpr const char* kModuleIdFile = "unit.module_id";
// A file that cicc closes before its optimiser starts.
inline constexpr const char* kFrontEndMark = "unit.cudafe1.c";

NvccSplit split_nvcc_plan(const NvccPlan& plan, const std::string& host_compiler,
                          const std::string& source);

// Names the unit's anonymous namespaces. nvcc's own holds a hash of the absolute path.
std::string module_id(const std::string& source);

}  // namespace km
