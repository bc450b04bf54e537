#include "testing/installation.hpp"

#include <unistd.h>

#include "audit/runtime.hpp"
#include "base/embedded.hpp"
#include "base/machine.hpp"
#include "base/process.hpp"
#include "formats/document.hpp"
#include "formats/gpu_support.hpp"

namespace km {
namespace {

void ask_python(Installation& here) {
  std::string errors;
  const Exit exit =
      run({.argv = {"python3", "-B", "-c", std::string(embedded("testing/probe_process.py"))},
           .on_stderr = [&](std::string_view piece) { errors += piece; }});
  // Start-up hooks and imports may print too.
  const auto rows = lines(exit.output);
  const auto answer =
      std::ranges::find_if(rows, [](auto row) { return row.starts_with("{\"executable\""); });
  if (answer == rows.end()) {
    const auto last = lines(trim(errors));
    if (exit.status != 127)
      here.broken.push_back(
          fmt::format("python3 ends with status {} when it imports its frameworks: {}", exit.status,
                      last.empty() ? "" : last.back()));
    return;
  }
  const Value facts = parse_json(*answer, "python3's answer");
  here.executable = facts.find("executable").string();
  here.python_release = Version::parse(split(facts.find("version").string(), "abr+").at(0));
  if (const auto& release = here.python_release)
    here.python = {release->series(), facts.find("free-threaded").boolean_or(false)};
  here.other_gpu = facts.find("torch").find("other-gpu").string_or("");
  here.site_packages = facts.find("site").string();
  for (const std::string& path : facts.find("libraries").strings()) here.loaded.emplace_back(path);
  for (const auto& [key, title] : {std::pair{"torch", "Torch"}, {"tvm-ffi", "TVM-FFI"}}) {
    if (const Value error = facts.find(key).find("error"))
      here.broken.push_back(fmt::format("{} does not import: {}", title, error.string()));
  }
  if (const Value dir = facts.find("torch").find("dir"))
    here.runtime.add_torch(here.torch_dir = dir.string(),
                           facts.find("torch").find("version").version());
  if (const Value dir = facts.find("tvm-ffi").find("dir"))
    here.runtime.add_tvm_ffi(dir.string(), facts.find("tvm-ffi").find("version").version());
  const Value driver = facts.find("driver");
  here.driver_cuda = driver.find("cuda").optional_version();
  for (const Value& gpu : driver.find("gpus").items()) {
    if (const auto arch = Arch::parse(gpu.find("arch").string()))
      here.devices.push_back({gpu.find("name").string(), *arch});
  }
}

void ask_nvidia_smi(Installation& here) {
  const auto table = output_of({"nvidia-smi", "--query-gpu=driver_version,compute_cap,name",
                                "--format=csv,noheader"})
                         .value_or("");
  for (const std::string_view row : lines(table)) {
    const Strings fields = split(row, ",");
    if (fields.size() < 3) continue;
    here.driver_release = Version::parse(trim(fields[0]));
    // It also lists those that CUDA_VISIBLE_DEVICES hides, so the driver's library goes first.
    const auto arch = Arch::parse(fields[1]);
    if (arch && !here.driver_cuda) here.devices.push_back({std::string(trim(fields[2])), *arch});
  }
}

// "libz.so.1 (libc6,x86-64) => /lib/x86_64-linux-gnu/libz.so.1"
void ask_ldconfig(Installation& here) {
  const std::string listing =
      output_of({find_program("ldconfig", "/sbin:/usr/sbin:/usr/bin"), "-p"}).value_or("");
  for (const std::string_view row : lines(listing)) {
    const size_t arrow = row.find(" => ");
    if (arrow != std::string_view::npos && has(row, here.cpu == "x86_64" ? "x86-64" : "AArch64"))
      here.system_cache.emplace(trim(row.substr(0, row.find(" ("))), row.substr(arrow + 4));
  }
}

}  // namespace

fs::path Installation::locate(const std::string& name, const std::vector<fs::path>& folders) const {
  for (const fs::path& path : loaded) {
    // The process shows where links lead: libstdc++.so.6.0.30.
    const std::string file = path.filename();
    if (file == name || (has(name, ".so.") && file.starts_with(name + "."))) return path;
  }
  std::vector<fs::path> dirs = folders;
  for (const std::string& dir : split(get_env("LD_LIBRARY_PATH"), ":")) dirs.emplace_back(dir);
  for (const fs::path& dir : dirs) {
    if (is_file(dir / name)) return (dir / name).lexically_normal();
  }
  return system_cache.contains(name) ? system_cache.at(name) : find_system_library(name);
}

Installation probe_installation() {
  Installation here{this_machine(), static_cast<uint64_t>(sysconf(_SC_PAGESIZE))};
  ask_python(here);
  ask_nvidia_smi(here);
  ask_ldconfig(here);
  for (const Gpu& gpu : here.devices) append_new(here.gpus, {gpu.arch});
  if (here.driver_release) here.driver = here.driver_release->major();
  if (here.driver_cuda)
    here.driver = std::max(here.driver.value_or(0), driver_for_cuda(*here.driver_cuda));
  return here;
}

std::string newest_version(const Strings& definitions, std::string_view family) {
  std::optional<Version> newest;
  for (const std::string& name : definitions) {
    if (name.starts_with(fmt::format("{}_", family)))
      newest = std::max(newest, Version::parse(name.substr(family.size() + 1)));
  }
  return newest ? fmt::format("{}_{}", family, newest->str()) : "";
}

}  // namespace km
