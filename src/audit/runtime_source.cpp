// Exports come from the cheapest place that has the right version: an installed toolchain, the
// active Python, and last a download. An artifact is held to the oldest Torch of each series that
// it claims and to the oldest CUDA that its users may have, since later ones only add symbols.
#include "audit/runtime_source.hpp"

#include "audit/checks.hpp"
#include "audit/known_libraries.hpp"
#include "audit/usage.hpp"
#include "base/machine.hpp"
#include "toolchain/clients.hpp"
#include "toolchain/mixed.hpp"
#include "toolchain/recipes.hpp"

namespace km {
namespace {

// The toolkit's libraries that the artifact imports from, and does not ship.
std::set<std::string> cuda_libraries_used(const Artifact& artifact) {
  std::set<std::string> stems;
  for (const Binary& binary : artifact.binaries) {
    for (const Import& import : binary.imports) {
      const KnownLibrary* owner =
          binary.os == "windows" ? known_library(import.library) : library_of_symbol(import.name);
      if (owner != nullptr && owner->for_cuda && !import.weak) stems.insert(owner->stem);
    }
    // No prefix tells NPP's libraries apart.
    for (const std::string& name : binary.elf.needed) {
      const KnownLibrary* known = known_library(name);
      if (known != nullptr && known->provider == Provider::cuda && known->prefixes.empty())
        stems.insert(known->stem);
    }
  }
  for (const Binary& binary : artifact.binaries) stems.erase(library_stem(binary.name()));
  return stems;
}

// The oldest toolkit that users may have: the label's, else Torch's, else the one it was built
// with.
std::optional<Version> cuda_for(const Artifact& artifact, const Runtime& runtime,
                                const Table& table) {
  std::vector<Version> candidates;
  if (artifact.claims.cuda && artifact.claims.cuda->size() > 1) return artifact.claims.cuda;
  if (runtime.torch_cuda) candidates.push_back(*runtime.torch_cuda);
  int major = 0;
  for (const Binary& binary : artifact.binaries) {
    if (binary.device.toolkit) candidates.push_back(*binary.device.toolkit);
    for (const CudaUse& use : cuda_uses(binary)) major = std::max(major, use.major);
  }
  for (auto series = table.cuda.rbegin(); series != table.cuda.rend(); ++series)
    candidates.push_back(series->first);
  const auto found = std::ranges::find_if(
      candidates, [&](auto& version) { return major == 0 || version.major() == major; });
  return found == candidates.end() ? std::nullopt : std::optional(found->series());
}

Strings torch_cuda_libraries(const Artifact& artifact) {
  Strings stems;
  for (const Binary& binary : artifact.binaries) {
    for (const std::string& name : binary.elf.needed) {
      if (artifact.claims.backend != "cpu" &&
          is_one_of(library_stem(name), {"torch_cuda", "c10_cuda"}))
        append_new(stems, {library_stem(name)});
    }
  }
  return stems;
}

std::string first_line(const Error& error) { return split(error.what(), "\n").at(0); }

}  // namespace

RuntimeSource::RuntimeSource(const SourceOptions& options)
    : options_(options),
      store_(toolchain_home(), {.offline = options.offline || options.host}),
      table_(load_table()) {}

const HostFacts& RuntimeSource::active() {
  return active_ ? *active_ : active_.emplace(probe_host(false));
}

fs::path RuntimeSource::installed(const std::string& name) {
  if (!installed_) installed_ = store_.list();
  for (const Installed& entry : *installed_) {
    if (entry.tree.name == name) return entry.tree.dir;
  }
  return {};
}

std::vector<Version> RuntimeSource::torch_versions(const Artifact& artifact,
                                                   const std::string& platform) {
  std::vector<Version> releases;
  for (const auto& [series, entry] : table_.torch) releases.push_back(entry.release);
  std::vector<Version> versions = claimed_torch(artifact.claims, releases);
  if (options_.host && !options_.demanded && active().torch) {
    const auto same = [&](const Version& version) {
      return version.series() == active().torch->series();
    };
    if (versions.empty() || std::ranges::any_of(versions, same)) return {*active().torch};
  }
  // Torch never drops a function of its stable ABI, so later releases are not worth a download.
  const bool stable = std::ranges::all_of(
      artifact.binaries, [](auto& binary) { return torch_use(binary).unstable.empty(); });
  if (stable && !options_.demanded && versions.size() > 1) {
    std::erase_if(versions, [&, first = versions[0]](const Version& version) {
      return version != first && installed(torch_recipe(version, platform).name).empty();
    });
  }
  return versions;
}

void RuntimeSource::add_torch(Runtime& runtime, const Version& version,
                              const std::string& platform) {
  const Recipe recipe = torch_recipe(version, platform);
  fs::path dir = options_.host ? "" : installed(recipe.name);
  if (dir.empty() && platform == host_cpu() && active().torch) {
    const bool fetches = !options_.host && !options_.offline;
    if (fetches ? active().torch == version : active().torch->series() == version.series())
      return runtime.add_torch(active().torch_dir, *active().torch);
  }
  if (options_.host)
    throw Error(
        fmt::format("the active python3 has no Torch {} for {}", version.series().str(), platform),
        "drop `--toolchain host`");
  runtime.add_torch(dir.empty() ? store_.ensure(recipe, nullptr).tree.dir : dir.native(), version);
}

void RuntimeSource::add_torch_cuda(Runtime& runtime, const std::string& cpu) {
  const Version version = *runtime.torch;
  const std::string donor = cuda_donor(table_, version, cpu);
  if (donor.empty() || options_.host) return;
  const Tree tree = torch_with_cuda(store_.ensure(torch_recipe(version, cpu), nullptr).tree,
                                    store_.ensure(torch_recipe(version, donor), nullptr).tree);
  runtime = {};
  runtime.add_torch(tree.dir, version);
}

void RuntimeSource::add_tvm_ffi(Runtime& runtime, const std::string& cpu) {
  // The artifact may require a later release than the oldest, whose exports we build against.
  if (active().tvm_ffi) return runtime.add_tvm_ffi(active().tvm_ffi_dir, *active().tvm_ffi);
  runtime.add_tvm_ffi(store_.ensure(tvm_ffi_recipe(table_.tvm_ffi, cpu), nullptr).tree.dir,
                      table_.tvm_ffi);
}

void RuntimeSource::add_cuda(Runtime& runtime, const Version& version) {
  const std::string name = fmt::format("cuda-{}-{}", version.str(), conda_subdir());
  if (installed(name).empty()) {
    const Installed exports = store_.ensure(cuda_exports_recipe(version), nullptr);
    return runtime.add_cuda(cuda_libraries_in(exports.tree.dir), version);
  }
  // Locks may pin toolkits with different parts.
  for (const Installed& entry : *installed_) {
    if (entry.tree.name == name) runtime.add_cuda(cuda_libraries_in(entry.tree.dir), version);
  }
}

std::vector<Runtime> RuntimeSource::runtimes_for(const Artifact& artifact, Findings& findings) {
  torch_gaps_.clear();
  const auto native = std::ranges::find_if(
      artifact.binaries, [&](auto& binary) { return fits(binary, artifact.claims); });
  if (native == artifact.binaries.end() || native->os == "darwin") return {};
  const bool windows = native->os == "windows";
  const std::string platform = !windows                  ? native->cpu
                               : native->cpu == "x86_64" ? "win_amd64"
                                                         : "win_arm64";
  Strings gaps;
  const auto attempt = [&](const std::function<void()>& add, bool demanded = false) {
    try {
      add();
    } catch (const Error& error) {
      if (demanded) throw;
      append_new(gaps, {first_line(error)});
    }
  };

  std::vector<Runtime> runtimes;
  if (artifact.claims.distribution != "torch" &&
      std::ranges::any_of(artifact.binaries, uses_torch)) {
    const std::vector<Version> versions = torch_versions(artifact, platform);
    if (versions.empty()) gaps.emplace_back("it uses Torch, but names no version of it");
    for (const Version& version : versions) {
      attempt(
          [&] {
            Runtime runtime;
            add_torch(runtime, version, platform);
            runtimes.push_back(std::move(runtime));
          },
          options_.demanded);
    }
  }
  torch_gaps_ = gaps;
  if (runtimes.empty()) runtimes.emplace_back();

  const std::set<std::string> used = cuda_libraries_used(artifact);
  const Strings of_torch = torch_cuda_libraries(artifact);
  const bool tvm_ffi = !windows && artifact.claims.distribution != "apache-tvm-ffi" &&
                       std::ranges::any_of(artifact.binaries, uses_tvm_ffi);
  std::set<std::string> unknown;
  std::set<Version> unavailable;
  for (Runtime& runtime : runtimes) {
    if (runtime.torch && !runtime.torch_cuda && !windows && !of_torch.empty())
      attempt([&] { add_torch_cuda(runtime, native->cpu); });
    if (tvm_ffi) attempt([&] { add_tvm_ffi(runtime, native->cpu); });
    const auto cuda = used.empty() || windows || artifact.claims.backend == "cpu"
                          ? std::nullopt
                          : cuda_for(artifact, runtime, table_);
    if (cuda && !unavailable.contains(*cuda)) attempt([&] { add_cuda(runtime, *cuda); });
    if (cuda && !runtime.cuda) unavailable.insert(*cuda);
    for (const std::string& stem : used) {
      if (!runtime.libraries.contains(stem)) unknown.insert(stem);
    }
    if (runtime.torch && !runtime.torch_cuda) unknown.insert(of_torch.begin(), of_torch.end());
  }
  if (!unknown.empty())
    gaps.push_back("no list of exports for " + join({unknown.begin(), unknown.end()}, ", "));
  if (!gaps.empty()) {
    findings.push_back({"not-checked", "", "has imports that could not be looked up", gaps,
                        "name Torch versions with --torch and the toolkit with --cuda, allow "
                        "fetching them, or run `kernmill doctor` where it is installed"});
  }
  return runtimes;
}

void add_toolchain(Runtime& runtime, const Toolchain& toolchain, const Needs& needs) {
  if (needs.torch) runtime.add_torch(toolchain.framework.tree.dir, *needs.torch);
  if (needs.tvm_ffi) runtime.add_tvm_ffi(toolchain.framework.tree.dir, *needs.tvm_ffi);
  if (needs.cuda && toolchain.cuda)
    runtime.add_cuda(toolchain.cuda->cudart.parent_path(), *needs.cuda);
}

}  // namespace km
