#include "compile/cut_steps.hpp"

#include "cut/arch_names.hpp"
#include "cut/borrowing.hpp"
#include "cut/guards.hpp"

namespace km {
namespace {

constexpr const char* kLeadPtx = "lead.ptx";

}  // namespace

CutSteps::CutSteps(Graph& graph, const Compile& compile, Output host_text)
    : graph_(graph), compile_(compile) {
  Step step = new_trial("narrow", "host");
  step.inputs = {{"host.ii", host_text}};
  step.outputs = {"digest"};
  step.action = [cuts = compile.cuts](const fs::path& dir) {
    write_file(dir / "digest", digest_host_pass(MappedFile(dir / "host.ii").bytes(), cuts));
    return std::string();
  };
  host_digest_ = {add_step(graph_, std::move(step))};
  // For a lone arch too, whose cut text would otherwise change when a second is added.
  if (compile.cuts.narrowing && !compile.torch_headers.empty()) add_operator_lists();
}

void CutSteps::add_operator_lists() {
  const std::string folder = compile_.torch_headers + "/";
  Step step = new_trial("narrow", "operators");
  for (const std::string list : kOperatorLists) {
    if (!is_file(step.paths.to_real(folder + list))) continue;
    operator_lists_.push_back({folder + list, Output{graph_.size(), step.outputs.size()}});
    step.outputs.push_back(list);
  }
  if (step.outputs.empty()) return;
  append(step.argv, step.outputs);
  step.action = [folder, lists = step.outputs](const fs::path& dir) {
    Strings read;
    for (const std::string& list : lists) {
      write_file(dir / list, rewrite_operator_list(list, [&](const std::string& header) {
                   return try_read_file(dir / read.emplace_back(folder + header));
                 }));
    }
    write_file(dir / "read", join(read, "\n"));
    return std::string();
  };
  step.inspect = [](const Step&, const fs::path& dir, Exit& exit, const Trace&) {
    return exit.ok() ? Reads{.files = split(read_file(dir / "read"), "\n")}
                     : Reads{.untracked = "it failed"};
  };
  add_step(graph_, std::move(step));
}

StepId CutSteps::add_device_pass(Step preprocess) {
  if (operator_lists_.empty()) return add_step(graph_, std::move(preprocess));
  preprocess.trial = true;
  append(preprocess.inputs, operator_lists_);
  if (lender_) preprocess.argv.emplace_back(kBorrowFlag);
  const StepId id = add_step(graph_, std::move(preprocess));
  if (!lender_) lender_ = {id};
  return id;
}

Output CutSteps::add_cut(Output device_text, const SubStep& cicc) {
  const Cuts& cuts = compile_.cuts;
  Step step = new_trial(cuts.slicing ? "slice" : "narrow", cicc.detail);
  if (cuts.narrowing) step.argv.emplace_back("declarations");
  // Line tables spell symbols as lists of numbers.
  const bool renames = !cicc.has_line_tables();
  if (renames) step.argv.emplace_back("names");
  step.inputs = {{"pass.ii", device_text}, {"digest", host_digest_}};
  if (lender_) step.inputs.push_back({"lender.ii", lender_});
  step.outputs = {"cut.ii", "names"};
  step.action = [cuts, renames, borrows = lender_.has_value()](const fs::path& dir) {
    const MappedFile own(dir / "pass.ii");
    const std::string filled =
        borrows ? with_borrowed_text(own.bytes(), MappedFile(dir / "lender.ii").bytes()) : "";
    Renamed cut{cut_device_pass(borrows ? filled : own.bytes(), read_file(dir / "digest"), cuts)};
    if (renames) cut = hide_arch_names(cut.text);
    write_file(dir / "cut.ii", cut.text);
    write_file(dir / "names", cut.names);
    return std::string();
  };
  const StepId id = add_step(graph_, std::move(step));
  arch_names_ = {id, 1};
  return {id};
}

StepId CutSteps::add_rename(StepId cicc, bool is_lead) {
  Step step = new_trial("rename", graph_[cicc].detail);
  step.inputs = {{"in.ptx", Output{cicc}}, {"in.c", Output{cicc, 1}}, {"names", arch_names_}};
  step.outputs = {"out.ptx", "out.c"};
  step.action = [](const fs::path& dir) {
    const DeviceOutput real = restore_arch_names(MappedFile(dir / "in.ptx").bytes(),
                                                 read_file(dir / "in.c"), read_file(dir / "names"));
    write_file(dir / "out.ptx", real.ptx);
    write_file(dir / "out.c", real.stub);
    return std::string();
  };
  const StepId id = add_step(graph_, std::move(step));
  ptx_.push_back({is_lead ? kLeadPtx : fmt::format("{}.ptx", ptx_.size()), Output{id}});
  return id;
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
      require_same_fixed_names(lead.bytes(), ptx.bytes());
    }
    write_file(dir / "guarded.cpp", guard_kernel_instances(MappedFile(dir / "host.cpp").bytes()));
    return std::string();
  };
  return {add_step(graph_, std::move(step))};
}

// It runs in kernmill itself, and so is keyed by this very program.
Step CutSteps::new_trial(const std::string& kind, const std::string& detail) const {
  Step step = compile_.new_step(kind, detail);
  step.tool = compile_.program;
  step.env.clear();
  step.argv = {kind, compile_.cuts.library};
  step.trial = true;
  step.seconds = 0.3;
  step.memory = uint64_t{256} << 20;
  return step;
}

}  // namespace km
