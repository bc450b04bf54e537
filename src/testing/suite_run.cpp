#include "testing/suite_run.hpp"

#include "base/embedded.hpp"
#include "base/machine.hpp"
#include "compat/fit.hpp"

namespace km {
namespace {

using Part = Mismatch::Part;

// Why it does not fit the machine in one of `parts`, or empty.
std::string reason_in(const Claims& claims, const Machine& machine,
                      const std::vector<Part>& parts) {
  return first_reason(fit(claims, machine, kInstalled), parts);
}

// `cuda` is absent for a Torch that has none.
bool runs_beside(const Built& built, const std::optional<Version>& cuda) {
  return cuda ? cuda_fits(built.claims, *cuda, kInstalled) : !built.claims.cuda;
}

bool is_selected(const Built& built, const TestSelection& selection) {
  const Axes& axes = selection.axes;
  const auto within = [](const Strings& choices, const std::string& value) {
    return choices.empty() || value.empty() || contains(choices, value);
  };
  const auto named = [&](const std::string& name) { return is_named(built, name); };
  const auto same_cuda = [&](const Version& cuda) {
    return built.claims.cuda ==
           (built.claims.cuda->size() > 1 ? cuda.series() : Version(cuda.major(), 0));
  };
  return (selection.variants.empty() || std::ranges::any_of(selection.variants, named)) &&
         within(axes.backends, built.claims.backend) && within(axes.cpus, built.claims.cpu) &&
         within(axes.cxx_abis, cxx_abi_name(built.claims.string_abi == StringAbi::cxx98)) &&
         (axes.cuda.empty() || !built.claims.cuda || std::ranges::any_of(axes.cuda, same_cuda)) &&
         (reason_in(built.claims, {.gpus = axes.archs}, {Part::gpu}).empty());
}

// The named versions that pass; with none named, one choice that is left open.
template <class V, class Test>
std::vector<std::optional<V>> narrow(const std::vector<V>& named, const Test& passes) {
  std::vector<std::optional<V>> choices(named.empty() ? 1 : 0);
  for (const V& version : named) {
    if (passes(version)) choices.emplace_back(version);
  }
  return choices;
}

SuiteRun base_run(const Built& built, const Suite& suite) {
  SuiteRun suite_run{built.name, built, {}, built.torch(), built.python(), {"pytest"}};
  append_new(suite_run.requirements, built.requirements);
  append_new(suite_run.requirements, suite.packages);
  if (contains(suite.imports, "kernels")) append_new(suite_run.requirements, {"kernels"});
  if (contains(suite.imports, "torch") && !suite_run.torch) suite_run.torch.emplace();
  return suite_run;
}

// From Torch series to the CUDA, if any, of its build on PyPI for this machine. One that is not
// listed is installed to find out.
std::map<Version, std::optional<Version>> default_builds() {
  std::map<Version, std::optional<Version>> builds;
  const Value table = parse_toml(embedded("packaging.toml"), "packaging.toml");
  for (const Value& entry : table.find("unlabelled-torch").entries())
    builds[*Version::parse(entry.key())] = parse_cuda_version(entry.find(host_cpu()).string());
  return builds;
}

bool is_pinned(const SpecifierSet& wanted) { return has(wanted.str(), "=="); }

}  // namespace

bool is_named(const Built& built, const std::string& name) {
  return built.name == name || built.name.starts_with(name + "/") || built.path.filename() == name;
}

std::vector<SuiteRun> plan_runs(const std::vector<Built>& all, const TestSelection& selection,
                                const Suite& suite) {
  std::vector<SuiteRun> suite_runs;
  for (const Built& built : all) {
    if (!is_selected(built, selection)) continue;
    const SuiteRun base = base_run(built, suite);
    const auto torches = narrow(base.torch ? selection.axes.torch : std::vector<Version>{},
                                [&](const Version& v) { return base.torch->admits(v); });
    const auto pythons = narrow(selection.axes.python, [&](const PythonVersion& v) {
      return !built.python() || built.python() == v;
    });
    for (const auto& torch : torches) {
      for (const auto& python : pythons) {
        SuiteRun& suite_run = suite_runs.emplace_back(base);
        suite_run.named_torch = torch;
        if (torch && !has(suite_run.torch->str(), exactly(*torch).str())) {
          suite_run.torch->specifiers.push_back(exactly(*torch));
        }
        if (python) suite_run.python = python;
        if (torches.size() > 1) suite_run.name += " with Torch " + torch->str();
        if (pythons.size() > 1) suite_run.name += " on Python " + python->str();
      }
    }
  }
  return suite_runs;
}

std::optional<Obstacle> machine_obstacle(const Built& built, const std::optional<Archs>& gpus) {
  const std::string elsewhere = "copy the build and the tests to a machine that fits";
  Machine machine = this_machine();
  if (const std::string why = reason_in(built.claims, machine, {Part::platform}); !why.empty())
    return {{"it " + why, elsewhere}};
  if (built.claims.backend != "cuda" || !gpus) return std::nullopt;
  const std::string hint = elsewhere + ", or pass --no-gpu-check";
  if (gpus->empty()) return {{"this machine has no CUDA GPU", hint}};
  machine.gpus = *gpus;
  const std::string why = reason_in(built.claims, machine, {Part::gpu});
  return why.empty() ? std::nullopt : std::optional(Obstacle{"it " + why, hint});
}

std::string interpreter_misfit(const SuiteRun& suite_run, const Python& python) {
  if (const auto& version = python.machine.python; suite_run.python && suite_run.python != version)
    return fmt::format("is Python {}, not {}", version->str(), suite_run.python->str());
  const std::string why = reason_in(suite_run.built.claims, python.machine, {Part::python});
  return why.empty() ? "" : "does not suit a build that " + why;
}

std::string misfit(const SuiteRun& suite_run, const Python& python) {
  if (std::string why = interpreter_misfit(suite_run, python); !why.empty()) return why;
  // The tests may want a Torch, or one version of it, where the build does not.
  const Claims wanted{.torch_range = suite_run.torch};
  for (const Claims* claims : {&suite_run.built.claims, &wanted}) {
    const std::string why = reason_in(*claims, python.machine, {Part::framework});
    if (!why.empty())
      return fmt::format("does not suit a {} that {}", claims == &wanted ? "run" : "build", why);
  }
  return python.unmet.empty() ? "" : "lacks " + join(python.unmet, ", ");
}

std::optional<Obstacle> index_obstacle(const SuiteRun& suite_run, const std::string& torch_index) {
  const Built& built = suite_run.built;
  if (!suite_run.torch || !torch_index.empty()) return std::nullopt;
  const char* hint = "activate an environment that fits, or name an index with --torch-index";
  if (!is_one_of(built.claims.backend, {"", "cpu", "cuda"})) {
    return {{"PyPI has no Torch for " + built.claims.backend, hint}};
  }
  if (!is_pinned(*suite_run.torch) || (built.wheel() && !built.torch())) return std::nullopt;
  for (const auto& [series, cuda] : default_builds()) {
    if (!suite_run.torch->admits(series) || runs_beside(built, cuda)) continue;
    const std::string compute = cuda ? "cu" + cuda->compact() : "the CPU";
    return {{fmt::format("PyPI's Torch {} is for {}", series.str(), compute), hint}};
  }
  return std::nullopt;
}

PackageList packages_for(const SuiteRun& suite_run, const std::string& torch_index) {
  const Built& built = suite_run.built;
  PackageList list{.others = suite_run.requirements};
  // Torch warns without NumPy.
  append_new(list.others, {"kernels", "numpy"});
  std::ranges::sort(list.others);
  if (!suite_run.torch) return list;
  list.torch = "torch" + suite_run.torch->str();
  // A noarch variant names no CUDA version, and any will do.
  const std::string compute = built.claims.backend == "cpu" ? "cpu" : built.claims.compute;
  if (!compute.empty() || !has(torch_index, "{compute}")) {
    list.torch_index = replace_all(torch_index, "{compute}", compute);
  }
  if (is_pinned(*suite_run.torch) || !torch_index.empty()) return list;
  if (suite_run.torch->empty() && !built.claims.cuda) return list;
  // The oldest that is claimed is the likeliest to fail.
  for (const auto& [series, cuda] : default_builds()) {
    if (!suite_run.torch->admits(series) || !runs_beside(built, cuda)) continue;
    const SpecifierSet oldest{{exactly(series)}};
    list.torch += (suite_run.torch->empty() ? "" : ",") + oldest.str();
    break;
  }
  return list;
}

}  // namespace km
