#include "audit/report.hpp"
#include "base/utf8.hpp"
#include "cli/commands.hpp"
#include "pipeline/settings.hpp"
#include "testing/diagnosis.hpp"

namespace km::cli {
namespace {

struct DoctorOptions {
  std::string path;
  bool json = false;
};

struct CxxRuntime {
  fs::path path;
  std::string newest;
};

CxxRuntime cxx_runtime(const Installation& here) {
  const fs::path path = here.locate("libstdc++.so.6");
  return {path, path.empty() ? "" : newest_version(read_elf(path).version_definitions, "GLIBCXX")};
}

std::string machine_text(const Installation& here) {
  Strings rows;
  const auto row = [&](const char* title, const std::string& text) {
    rows.push_back(fmt::format("{:<11}{}", title, text));
  };
  const Runtime& runtime = here.runtime;
  const CxxRuntime cxx = cxx_runtime(here);
  row("System", fmt::format("{} Linux, glibc {}", here.cpu, here.glibc.str()));
  row("Python", here.python_release
                    ? fmt::format("{}{} ({})", here.python_release->str(),
                                  is_free_threaded(here.python) ? ", free-threaded" : "",
                                  here.executable.string())
                    : "no python3 that runs");
  row("Torch", runtime.torch ? fmt::format("{} ({})", runtime.torch_title().substr(6),
                                           here.torch_dir.string())
                             : "none");
  row("CUDA", runtime.torch_cuda ? runtime.torch_cuda->str() + ", from Torch" : "none");
  if (!here.other_gpu.empty()) row("Backend", here.other_gpu + ", from Torch");
  if (runtime.tvm_ffi) row("TVM-FFI", runtime.tvm_ffi->str());
  row("libstdc++",
      cxx.path.empty() ? "none" : fmt::format("up to {} ({})", cxx.newest, cxx.path.string()));
  row("Driver", !here.driver
                    ? "none"
                    : (here.driver_release ? here.driver_release->str() : "present") +
                          (here.driver_cuda ? ", for CUDA up to " + here.driver_cuda->str() : ""));
  for (const Gpu& gpu : here.devices) row("GPU", fmt::format("{}, {}", gpu.name, gpu.arch.str()));
  if (here.devices.empty()) row("GPU", "none");
  return join(rows, "\n") + "\n";
}

Value machine_json(const Installation& here) {
  Value gpus = Value::list();
  for (const Gpu& gpu : here.devices)
    gpus.push(Value::table().set("name", gpu.name).set("arch", gpu.arch.str()));
  const CxxRuntime cxx = cxx_runtime(here);
  return Value::table()
      .set("cpu", here.cpu)
      .set("glibc", here.glibc.str())
      .set("python", version_json(here.python_release))
      .set("free_threaded", is_free_threaded(here.python))
      .set("python_path", text_or_null(here.executable))
      .set("torch", version_json(here.runtime.torch))
      .set("cuda", version_json(here.runtime.torch_cuda))
      .set("tvm_ffi", version_json(here.runtime.tvm_ffi))
      .set("libstdcxx", text_or_null(cxx.path))
      .set("glibcxx", cxx.newest)
      .set("driver", version_json(here.driver_release))
      .set("driver_cuda", version_json(here.driver_cuda))
      .set("gpus", gpus);
}

Findings findings_of(const Diagnosis& diagnosis) {
  Findings all = diagnosis.obstacles;
  append(all, diagnosis.gpu_obstacles);
  return all;
}

std::string diagnosis_text(const Diagnosis& diagnosis) {
  const std::string name = printable(display_path(diagnosis.artifact.path));
  if (!diagnosis.fits_label) return fmt::format("\n{} {}\n", name, diagnosis.obstacles[0].message);
  std::string text =
      fmt::format("\n{} {}\n", name,
                  diagnosis.works()             ? "will load here"
                  : diagnosis.obstacles.empty() ? "will load here, but its kernels will not run"
                                                : "will not load here");
  for (const std::string& reason : diagnosis.reasons) text += "  " + reason + "\n";
  for (const Finding& finding : findings_of(diagnosis))
    text += finding_text(finding, diagnosis.artifact);
  return text;
}

// The variant that the `kernels` loader takes: by its name alone, and never the next one. It takes
// a CPU variant only when asked, or with a CPU-only Torch.
const Diagnosis* loaders_choice(const std::vector<Diagnosis>& all, const Installation& here) {
  const Diagnosis* best = nullptr;
  for (const Diagnosis& one : all) {
    if (one.artifact.kind != Artifact::Kind::variant || !one.fits_label) continue;
    const auto named = variant_claims(fs::canonical(one.artifact.path).filename().native());
    const bool gpu_torch = here.runtime.torch_cuda || !here.other_gpu.empty();
    if (!named || (named->backend == "cpu" && gpu_torch)) continue;
    if (best == nullptr || best->rank < one.rank) best = &one;
  }
  return best;
}

int doctor(const DoctorOptions& options) {
  std::vector<Artifact> artifacts;
  for (const fs::path& path :
       options.path.empty() ? std::vector<fs::path>{} : find_artifacts(options.path))
    artifacts.push_back(open_artifact(path, {.scratch = cache_dir()}));
  const Installation here = probe_installation();
  const Strings faults = installation_faults(here);
  std::vector<Diagnosis> all;
  for (Artifact& artifact : artifacts) all.push_back(diagnose(std::move(artifact), here));
  const Diagnosis* chosen = loaders_choice(all, here);
  // Without a GPU, loading is all that can be asked.
  const auto good = [&](const Diagnosis& one) {
    return here.devices.empty() ? one.obstacles.empty() : one.works();
  };
  const bool ok = all.empty()         ? faults.empty()
                  : chosen != nullptr ? good(*chosen)
                                      : std::ranges::any_of(all, good);

  std::string text = machine_text(here);
  for (const std::string& fault : faults) text += "\nproblem: " + fault + "\n";
  Value list = Value::list();
  for (const Diagnosis& one : all) {
    text += diagnosis_text(one);
    Value findings = Value::list();
    for (const Finding& finding : findings_of(one))
      findings.push(finding_json(finding, one.artifact));
    list.push(Value::table()
                  .set("path", one.artifact.path.string())
                  .set("loads", one.obstacles.empty())
                  .set("runs", one.works())
                  .set("chosen", &one == chosen)
                  .set("reasons", one.reasons)
                  .set("findings", findings));
  }
  if (chosen != nullptr && all.size() > 1)
    text += fmt::format("\nThe `kernels` loader takes {}.\n",
                        chosen->artifact.path.filename().string());
  if (!all.empty() && std::ranges::none_of(all, &Diagnosis::fits_label))
    text += "\nfix: " + all[0].obstacles[0].fix + "\n";
  print(options.json ? to_json(Value::table()
                                   .set("format", 1)
                                   .set("ok", ok)
                                   .set("machine", machine_json(here))
                                   .set("problems", faults)
                                   .set("artifacts", list))
                     : text);
  return ok ? 0 : 1;
}

}  // namespace

void add_doctor(Subcommand root) {
  const auto options = std::make_shared<DoctorOptions>();
  root.command("doctor", "Say why a kernel will or will not load on this machine", options->json,
               [=] { return doctor(*options); })
      .option(
          "PATH", options->path,
          "A library, a wheel, a variant or a build folder (default: only describe the machine)");
}

}  // namespace km::cli
