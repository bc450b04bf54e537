// The steps that cut a unit's device passes, and check the result:
//
//   host pass:              preprocess -+-> cudafe++ ----------------> slice-check -> host compile
//                                       +-> narrow (its digest)           ^
//                                             v                           |
//   device pass:  narrow -> preprocess ---> slice -> cicc -> rename ------+
//                 (operator lists)
//
// All are trials. If one fails, or a compiler that they feed, the unit is compiled whole.
#pragma once

#include "compile/compile.hpp"
#include "compilers/nvcc_split.hpp"

namespace km {

class CutSteps {
 public:
  CutSteps(Graph& graph, const Compile& compile, Output host_text);

  // Adds the step that preprocesses for an arch.
  StepId add_device_pass(Step preprocess);
  // Returns what cicc is to read in place of an arch's preprocessed text.
  Output add_cut(Output device_text, const SubStep& cicc);
  // Follows each arch's cicc, and returns the step that has its outputs from then on. The lead is
  // the arch whose stub the host compile includes.
  StepId add_rename(StepId cicc, bool is_lead);
  // Returns what the host compiler is to read in place of cudafe++'s output.
  Output add_check(Output translated);

 private:
  void add_operator_lists();
  Step new_trial(const std::string& kind, const std::string& detail) const;

  Graph& graph_;
  const Compile& compile_;
  Output host_digest_;
  std::vector<Input> operator_lists_;  // none if no pass borrows
  std::optional<Output> lender_;
  Output arch_names_;  // of the latest cut
  std::vector<Input> ptx_;
};

}  // namespace km
