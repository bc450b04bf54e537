#include "compile/slice_steps.hpp"

#include <mutex>

#include "base/error.hpp"
#include "compile/slice_check.hpp"
#include "cut/launches.hpp"
#include "cut/narrow.hpp"
#include "cut/slice.hpp"
#include "cut/slice_gate.hpp"

namespace km {
namespace {

enum SliceOutput : size_t { kText, kPlaces, kLaunches };

bool always_pays(const Target& target, size_t passes) {
  // Torch versions share their slices, which saves whole passes however large the kernels are.
  return target.shortcuts.always_slice || (target.torch_versions > 1 && passes > 2);
}

// Torch's operator headers are four fifths of the files that a unit reads. They hold only host
// declarations, and neither define nor test a macro that differs by arch.
const std::vector<Input>& without_operator_headers(const Target& target) {
  static std::mutex mutex;
  static std::map<std::string, std::vector<Input>> by_folder;
  const std::lock_guard lock(mutex);
  const auto [entry, fresh] = by_folder.try_emplace(target.toolchain.framework.tree.dir);
  std::vector<Input>& inputs = entry->second;
  if (!fresh) return inputs;
  for (const char* name : {"Functions", "NativeFunctions", "MethodOperators", "Operators"}) {
    const std::string path = fmt::format("include/ATen/{}.h", name);
    const auto text = try_read_file(fs::path(entry->first) / path);
    if (!text) continue;
    inputs.push_back({.name = target.framework_path(path)});
    for (const std::string_view line : lines(*text)) {
      if (!line.starts_with("#include <ATen/ops/")) inputs.back().text.append(line).push_back('\n');
    }
  }
  return inputs;
}

class SlicedPasses {
 public:
  SlicedPasses(Graph& graph, const UnitBuild& build, const LeadPass& lead, size_t others)
      : graph_(graph), build_(build), lead_(lead), roots_(header_roots(build.target)) {
    early_gate_ = framework_gate_ = add_framework_gate();
    const size_t passes = others * build.target.torch_versions;
    if (!always_pays(build.target, passes)) {
      early_gate_ = add_text_gate(passes);
      late_gates_ = {add_ptx_gate()};
    }
    lead_slice_ = add_slice(lead.steps, std::nullopt);
    lead_cicc_ = add_cicc(lead.steps, lead_slice_);
    lead_check_ = add_lead_check();
    // If the check fails, the other archs' slices are wasted.
    graph_[lead_cicc_].seconds *= 2;
  }

  Output add(const DevicePass& pass) {
    const StepId first = graph_.size();
    const StepId sliced = add_slice(pass, lead_slice_);
    const StepId cicc = add_cicc(pass, sliced);
    Step step = new_cutting_step(build_, "slice-check", pass.cicc.detail);
    step.after = {lead_check_};
    step.inputs = {{"unit.ptx", Output{cicc, 0}},
                   {"stub.c", Output{lead_.cicc, 1}},
                   {"log", Output{cicc, 1}},
                   {"places", Output{sliced, kPlaces}},
                   {"lead.ptx", Output{lead_cicc_, 0}},
                   {"lead.log", Output{lead_cicc_, 1}},
                   {"lead.places", Output{lead_slice_, kPlaces}}};
    step.outputs = {"unit.ptx"};
    step.action = [](const fs::path& dir) {
      const MappedFile ptx(dir / "unit.ptx");
      const NvccStub stub = read_stub(dir);
      require_complete_ptx(ptx.bytes(), stub);
      require_same_order(ptx.bytes(), MappedFile(dir / "lead.ptx").bytes(), stub);
      return further_warnings(
          with_source_places(read_file(dir / "log"), read_file(dir / "places")),
          with_source_places(read_file(dir / "lead.log"), read_file(dir / "lead.places")));
    };
    step.fallback = [build = build_, pass, gate = framework_gate_, first, last = graph_.size()](
                        Graph& graph, const Step& cause, const std::string& log) {
      std::string arch;
      for (StepId own = first; own <= last; ++own) {
        if (&cause == &graph[own]) arch = pass.cicc.detail;
      }
      // A unit with nothing to cut is as quick as it gets, and has missed no shortcut.
      if (&cause != &graph[gate]) build.fall_back("slicing", cause, log, arch);
      return add_full_pass(graph, build, pass).cicc;
    };
    return {add_step(graph_, std::move(step))};
  }

 private:
  static NvccStub read_stub(const fs::path& dir) {
    return parse_nvcc_stub(MappedFile(dir / "stub.c").bytes());
  }

  // This and the next are decided before the lead is compiled, so that a unit that they refuse need
  // not wait for that.
  StepId add_framework_gate() {
    Step step = new_cutting_step(build_, "slice", "gate");
    step.inputs = {{"whole.ii", lead_.preprocessed}};
    step.action = [roots = roots_](const fs::path& dir) {
      if (!includes_framework(MappedFile(dir / "whole.ii").bytes(), roots))
        throw Error("it includes no header of the framework");
      return std::string();
    };
    return add_step(graph_, std::move(step));
  }

  StepId add_text_gate(size_t passes) {
    Step step = new_cutting_step(build_, "slice", "text size");
    step.after = {framework_gate_};
    step.argv.push_back(std::to_string(passes));
    step.inputs = {{"whole.ii", lead_.preprocessed}};
    step.outputs = {"allowance"};
    step.action = [roots = roots_, passes](const fs::path& dir) {
      const size_t bytes = ptx_allowance(MappedFile(dir / "whole.ii").bytes(), roots, passes);
      write_file(dir / "allowance", std::to_string(bytes));
      return std::string();
    };
    return add_step(graph_, std::move(step));
  }

  StepId add_ptx_gate() {
    Step step = new_cutting_step(build_, "slice", "PTX size");
    step.inputs = {{"allowance", Output{early_gate_}}, {"lead.ptx", Output{lead_.cicc, 0}}};
    step.action = [](const fs::path& dir) {
      require_within(parse_number(read_file(dir / "allowance")).value_or(0),
                     fs::file_size(dir / "lead.ptx"));
      return std::string();
    };
    return add_step(graph_, std::move(step));
  }

  StepId add_slice(const DevicePass& pass, std::optional<StepId> lead) {
    Step preprocess = pass.preprocess;
    preprocess.detail += " for its slice";
    preprocess.trial = true;
    preprocess.after = {early_gate_};
    append(preprocess.inputs, without_operator_headers(build_.target));

    const bool in_place =
        !flag_like(build_.target, build_.unit, {"-lineinfo", "--generate-line-info"}).empty();
    Step step = new_cutting_step(build_, "slice", pass.cicc.detail);
    step.after = late_gates_;
    step.argv.emplace_back(in_place ? "in place" : "packed");
    step.inputs = {{"whole.ii", Output{add_step(graph_, std::move(preprocess))}},
                   {"stub.c", Output{lead_.cicc, 1}}};
    if (lead) step.inputs.push_back({"lead.launches", Output{*lead, kLaunches}});
    step.outputs = {"slice.ii", "places", "launches"};
    step.action = [roots = roots_, in_place, lead](const fs::path& dir) {
      const Slice cut =
          slice(MappedFile(dir / "whole.ii").bytes(), roots, read_stub(dir), in_place);
      if (lead) require_same_launches(read_file(dir / "lead.launches"), cut.launches);
      write_file(dir / "slice.ii", cut.text);
      write_file(dir / "places", cut.places);
      write_file(dir / "launches", cut.launches);
      return std::string();
    };
    return add_step(graph_, std::move(step));
  }

  // Its warnings become an output: most are about host code that is missing.
  StepId add_cicc(const DevicePass& pass, StepId sliced) {
    Step step = pass.cicc;
    step.detail += " sliced";
    step.trial = true;
    step.inputs.back().from = Output{sliced, kText};
    step.outputs = {pass.cicc.outputs[0], "log"};
    step.inspect = [inspect = pass.cicc.inspect](const Step& self, const fs::path& dir,
                                                 Exit& exit) {
      if (exit.ok()) write_file(dir / "log", std::exchange(exit.output, {}));
      return inspect(self, dir, exit);
    };
    return add_step(graph_, std::move(step));
  }

  StepId add_lead_check() {
    Step step = new_cutting_step(build_, "slice-check", lead_.steps.cicc.detail);
    step.inputs = {{"full.ptx", Output{lead_.cicc, 0}}, {"sliced.ptx", Output{lead_cicc_, 0}}};
    step.action = [](const fs::path& dir) {
      require_same_ptx(MappedFile(dir / "full.ptx").bytes(),
                       MappedFile(dir / "sliced.ptx").bytes());
      return std::string();
    };
    return add_step(graph_, std::move(step));
  }

  Graph& graph_;
  const UnitBuild& build_;
  const LeadPass& lead_;
  HeaderRoots roots_;
  StepId framework_gate_ = 0;
  StepId early_gate_ = 0;
  std::vector<StepId> late_gates_;
  StepId lead_slice_ = 0;
  StepId lead_cicc_ = 0;
  StepId lead_check_ = 0;
};

}  // namespace

LeadPass add_full_pass(Graph& graph, const UnitBuild& build, DevicePass pass) {
  LeadPass added{pass, {add_step(graph, std::move(pass.preprocess))}};
  pass.cicc.inputs.back().from = add_narrowing(graph, build, added.preprocessed, pass.cicc.detail);
  added.cicc = add_step(graph, std::move(pass.cicc));
  return added;
}

std::vector<Output> add_sliced_passes(Graph& graph, const UnitBuild& build, const LeadPass& lead,
                                      const std::vector<DevicePass>& others) {
  std::vector<Output> ptx;
  if (others.empty()) return ptx;
  SlicedPasses passes(graph, build, lead, others.size());
  ptx.reserve(others.size());
  for (const DevicePass& pass : others) ptx.push_back(passes.add(pass));
  return ptx;
}

}  // namespace km
