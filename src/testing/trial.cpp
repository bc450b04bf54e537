#include "testing/trial.hpp"

#include "base/embedded.hpp"
#include "base/machine.hpp"
#include "formats/gpu_support.hpp"

namespace km {
namespace {

bool runs_on_any(const Archs& archs, const Archs& gpus) {
  return archs.empty() ||
         std::ranges::any_of(gpus, [&](const Arch& gpu) { return any_runs(archs, gpu); });
}

// The stock client also refuses a newer minor; pip knows no such rule for wheels.
bool cuda_fits(const Built& built, const std::optional<Version>& torch_cuda) {
  const auto& cuda = built.cuda;
  return !cuda || (torch_cuda && cuda->major() == torch_cuda->major() &&
                   (built.wheel || *cuda <= *torch_cuda));
}

bool is_selected(const Built& built, const TestSelection& selection) {
  const Axes& axes = selection.axes;
  const auto within = [](const Strings& choices, const std::string& value) {
    return choices.empty() || value.empty() || contains(choices, value);
  };
  const auto named = [&](const std::string& name) { return is_named(built, name); };
  const auto same_cuda = [&](const Version& cuda) {
    return built.cuda == (built.cuda->size() > 1 ? cuda.series() : Version(cuda.major(), 0));
  };
  return (selection.variants.empty() || std::ranges::any_of(selection.variants, named)) &&
         within(axes.backends, built.backend) && within(axes.cpus, built.cpu) &&
         (axes.cuda.empty() || !built.cuda || std::ranges::any_of(axes.cuda, same_cuda)) &&
         (axes.archs.empty() || runs_on_any(built.archs, axes.archs));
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

Trial base_trial(const Built& built, const Suite& suite) {
  Trial trial{built.name, built, {}, built.torch, built.python, {"pytest"}};
  append_new(trial.requirements, built.requirements);
  append_new(trial.requirements, suite.packages);
  if (contains(suite.imports, "kernels")) append_new(trial.requirements, {"kernels"});
  if (contains(suite.imports, "torch") && !trial.torch) trial.torch.emplace();
  return trial;
}

std::string torch_misfit(const Trial& trial, const Python& python) {
  const Built& built = trial.built;
  if (!python.torch) return trial.torch ? "has no Torch" : "";
  if (trial.torch && !trial.torch->admits(*python.torch)) {
    return fmt::format("has Torch {}, not torch{}", python.torch->str(), trial.torch->str());
  }
  if (!built.abi.empty() && built.abi != python.abi) return "has a Torch for " + python.abi;
  // The stock client holds TVM-FFI variants to Torch's backend too, if there is a Torch.
  if (is_one_of(built.backend, {"", "cpu"}) || (built.wheel && !built.torch)) return "";
  const bool fits = built.cuda
                        ? cuda_fits(built, parse_cuda_version(python.compute))
                        : built.compute.empty() || compute_fits(built.compute, python.compute);
  if (fits && built.backend == python.backend) return "";
  return fmt::format("has Torch {} for {}", python.torch->str(), python.compute);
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

std::vector<Trial> plan_trials(const std::vector<Built>& all, const TestSelection& selection,
                               const Suite& suite) {
  std::vector<Trial> trials;
  for (const Built& built : all) {
    if (!is_selected(built, selection)) continue;
    const Trial base = base_trial(built, suite);
    const auto torches = narrow(base.torch ? selection.axes.torch : std::vector<Version>{},
                                [&](const Version& v) { return base.torch->admits(v); });
    const auto pythons = narrow(selection.axes.python, [&](const PythonVersion& v) {
      return !built.python || built.python == v;
    });
    for (const auto& torch : torches) {
      for (const auto& python : pythons) {
        Trial& trial = trials.emplace_back(base);
        trial.named_torch = torch;
        if (torch && !has(trial.torch->str(), exactly(*torch).str())) {
          trial.torch->specifiers.push_back(exactly(*torch));
        }
        if (python) trial.python = python;
        if (torches.size() > 1) trial.name += " with Torch " + torch->str();
        if (pythons.size() > 1) trial.name += " on Python " + python->str();
      }
    }
  }
  return trials;
}

std::optional<Obstacle> machine_obstacle(const Built& built, const std::string& cpu,
                                         const std::optional<Archs>& gpus) {
  const std::string elsewhere = "copy the build and the tests to a machine that fits";
  if (!is_one_of(built.os, {"", "linux"})) return {{"it is built for " + built.os, elsewhere}};
  if (!built.cpu.empty() && built.cpu != cpu) {
    return {{fmt::format("it is built for {}, and this CPU is {}", built.cpu, cpu), elsewhere}};
  }
  if (built.backend != "cuda" || !gpus) return std::nullopt;
  const std::string hint = elsewhere + ", or pass --no-gpu-check";
  if (gpus->empty()) return {{"this machine has no CUDA GPU", hint}};
  if (runs_on_any(built.archs, *gpus)) return std::nullopt;
  return {{fmt::format("it has code for {}, and the GPU is {}", join(to_strings(built.archs), " "),
                       join(to_strings(*gpus), " ")),
           hint}};
}

std::string interpreter_misfit(const Trial& trial, const Python& python) {
  if (trial.python && trial.python != python.version) {
    return fmt::format("is Python {}, not {}", python.version.str(), trial.python->str());
  }
  if (!python.takes_wheel) return "takes none of the wheel's tags";
  if (const SpecifierSet& range = trial.built.python_range; !range.admits(python.version.number)) {
    return fmt::format("is Python {}, and the {} requires {}", python.version.str(),
                       trial.built.wheel ? "wheel" : "variant", range.str());
  }
  return trial.built.needs_gil && python.version.free_threaded
             ? "is free-threaded, and the variant needs the GIL"
             : "";
}

std::string misfit(const Trial& trial, const Python& python) {
  for (const std::string& text : {interpreter_misfit(trial, python), torch_misfit(trial, python)}) {
    if (!text.empty()) return text;
  }
  return python.unmet.empty() ? "" : "lacks " + join(python.unmet, ", ");
}

std::optional<Obstacle> index_obstacle(const Trial& trial, const std::string& torch_index) {
  const Built& built = trial.built;
  if (!trial.torch || !torch_index.empty()) return std::nullopt;
  const char* hint = "activate an environment that fits, or name an index with --torch-index";
  if (!is_one_of(built.backend, {"", "cpu", "cuda"})) {
    return {{"PyPI has no Torch for " + built.backend, hint}};
  }
  if (!is_pinned(*trial.torch) || (built.wheel && !built.torch)) return std::nullopt;
  for (const auto& [series, cuda] : default_builds()) {
    if (!trial.torch->admits(series) || cuda_fits(built, cuda)) continue;
    const std::string compute = cuda ? "cu" + cuda->compact() : "the CPU";
    return {{fmt::format("PyPI's Torch {} is for {}", series.str(), compute), hint}};
  }
  return std::nullopt;
}

PackageList packages_for(const Trial& trial, const std::string& torch_index) {
  const Built& built = trial.built;
  PackageList list{.others = trial.requirements};
  // Torch warns without NumPy.
  append_new(list.others, {"kernels", "numpy"});
  std::ranges::sort(list.others);
  if (!trial.torch) return list;
  list.torch = "torch" + trial.torch->str();
  // A noarch variant names no CUDA version, and any will do.
  const std::string compute = built.backend == "cpu" ? "cpu" : built.compute;
  if (!compute.empty() || !has(torch_index, "{compute}")) {
    list.torch_index = replace_all(torch_index, "{compute}", compute);
  }
  if (is_pinned(*trial.torch) || !torch_index.empty()) return list;
  if (trial.torch->empty() && !built.cuda) return list;
  // The oldest that is claimed is the likeliest to fail.
  for (const auto& [series, cuda] : default_builds()) {
    if (!trial.torch->admits(series) || !cuda_fits(built, cuda)) continue;
    const SpecifierSet oldest{{exactly(series)}};
    list.torch += (trial.torch->empty() ? "" : ",") + oldest.str();
    break;
  }
  return list;
}

}  // namespace km
