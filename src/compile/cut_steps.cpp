#include "compile/cut_steps.hpp"

#include "cut/guards.hpp"

namespace km {
namespace {

constexpr const char* kLeadPtx = "lead.ptx";

}  // namespace

CutSteps::CutSteps(Graph& graph, const UnitBuild& build, Output host_text)
    : graph_(graph), build_(build) {
  Step step = new_trial("narrow", "host");
  step.inputs = {{"host.ii", host_text}};
  step.outputs = {"digest"};
  step.action = [](const fs::path& dir) {
    write_file(dir / "digest", digest_host_pass(MappedFile(dir / "host.ii").bytes()));
    return std::string();
  };
  host_digest_ = {add_step(graph_, std::move(step))};
}

Output CutSteps::add_cut(Output device_text, const std::string& arch) {
  const Cuts cuts = build_.cuts;
  Step step = new_trial(cuts.slicing ? "slice" : "narrow", arch);
  if (cuts.narrowing) step.argv.emplace_back("declarations");
  step.inputs = {{"whole.ii", device_text}, {"digest", host_digest_}};
  step.outputs = {"cut.ii"};
  step.action = [cuts](const fs::path& dir) {
    write_file(dir / "cut.ii", cut_device_pass(MappedFile(dir / "whole.ii").bytes(),
                                               read_file(dir / "digest"), cuts));
    return std::string();
  };
  return {add_step(graph_, std::move(step))};
}

void CutSteps::note_ptx(Output ptx, bool is_lead) {
  ptx_.push_back({is_lead ? kLeadPtx : fmt::format("{}.ptx", ptx_.size()), ptx});
}

Output CutSteps::add_check(Output translated) {
  Step step = new_trial("slice-check", "");
  step.inputs = ptx_;
  step.inputs.push_back({"host.cpp", translated});
  step.outputs = {"guarded.cpp"};
  step.action = [all = ptx_](const fs::path& dir) {
    const MappedFile lead(dir / kLeadPtx);
    for (const Input& input : all) {
      const MappedFile ptx(dir / input.name);
      require_no_type_names(ptx.bytes());
      require_kernels_of(lead.bytes(), ptx.bytes());
    }
    write_file(dir / "guarded.cpp", guard_kernel_instances(MappedFile(dir / "host.cpp").bytes()));
    return std::string();
  };
  return {add_step(graph_, std::move(step))};
}

// It runs in kernmill itself, and so is keyed by this very program.
Step CutSteps::new_trial(const std::string& kind, const std::string& detail) const {
  Step step = new_step(build_.target, kind, build_.unit.path);
  step.detail = detail;
  step.tool = build_.target.program;
  step.env.clear();
  step.argv = {kind};
  step.trial = true;
  step.seconds = 0.3;
  step.memory = uint64_t{256} << 20;
  return step;
}

}  // namespace km
