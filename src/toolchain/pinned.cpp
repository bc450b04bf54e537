// Each part of a toolchain has a Recipe, whose name is its key in kernmill.lock. The lock decides
// which packages it is made of; a part that the lock lacks is resolved, and pinned by `save`. A
// local checkout may stand in for headers that cannot be fetched, but never for a download that
// differs from its pin.
#include "toolchain/pinned.hpp"

#include "base/console.hpp"
#include "base/embedded.hpp"
#include "base/error.hpp"
#include "base/hash.hpp"
#include "base/locks.hpp"
#include "base/machine.hpp"
#include "base/user_files.hpp"
#include "toolchain/clients.hpp"
#include "toolchain/mixed.hpp"
#include "toolchain/python_packages.hpp"
#include "toolchain/recipes.hpp"

namespace km {
namespace {

constexpr const char* kLockIt = "run `kernmill lock` with the same matrix flags, or drop --locked";

Sdk cutlass_sdk(const Tree& tree, const std::string& version) {
  return {tree, "CUTLASS " + version, {"include", "tools/util/include"}};
}

// The folder serves every project, so it keeps all that any could include.
Recipe headers_recipe(const std::string& requirement, const std::string& cpu) {
  return {.name = fmt::format("headers-{}-{}", replace_all(requirement, "==", "-"), cpu),
          .source = "pypi",
          .specs = {requirement},
          .cpu = cpu,
          .place = [](std::string_view member) {
            const fs::path name = fs::path(member).filename();
            const bool unused = has(name.native(), ".so.") ||
                                is_one_of(name.extension().native(),
                                          {".py", ".pyi", ".so", ".a", ".cubin", ".fatbin"});
            return std::string(unused ? "" : member);
          }};
}

// CUTLASS 2 has no version.h.
std::string cutlass_version_in(const fs::path& dir) {
  const Strings words = split(try_read_file(dir / "include/cutlass/version.h").value_or("") +
                                  try_read_file(dir / "CMakeLists.txt").value_or(""),
                              " \t\r\n()");
  const auto after = [&](const Strings& marker) -> std::string {
    const auto found = std::ranges::search(words, marker);
    return found.empty() || found.end() == words.end() ? "" : *found.end();
  };
  if (after({"#define", "CUTLASS_MAJOR"}).empty()) return after({"project", "CUTLASS", "VERSION"});
  return join({after({"#define", "CUTLASS_MAJOR"}), after({"#define", "CUTLASS_MINOR"}),
               after({"#define", "CUTLASS_PATCH"})},
              ".");
}

fs::path find_runtime(const Tree& tree, const std::string& triple, const char* name) {
  std::error_code ignored;
  for (const auto& entry :
       fs::directory_iterator(fs::path(tree.dir) / "lib/gcc" / triple, ignored)) {
    if (is_file(entry.path() / name)) return entry.path() / name;
  }
  for (const char* dir : {"lib", "lib64", "sysroot/lib64"}) {
    if (fs::path path = fs::path(tree.dir) / triple / dir / name; is_file(path)) return path;
  }
  throw Error(fmt::format("{} has no {}", tree.dir, name),
              fmt::format("run `kernmill toolchain remove {}`, and build again", tree.name));
}

// Whether a checkout may take the place of what could not be fetched.
bool is_failed_fetch(const Error& error) {
  return dynamic_cast<const PinMismatch*>(&error) == nullptr &&
         dynamic_cast<const InputError*>(&error) == nullptr;
}

Error with_other_way(const Error& error, const std::string& way) {
  return Error(error.what(), error.hint().empty() ? way : error.hint() + "; or " + way);
}

std::string commit_of(const fs::path& checkout) {
  return output_of({"git", "--git-dir", checkout / ".git", "rev-parse", "HEAD"}).value_or("");
}

// The checkout that CUTLASS_SRC_DIR names, which must be of the release `wanted`.
std::optional<Sdk> local_cutlass(const CutlassRelease& wanted) {
  const fs::path dir = get_env("CUTLASS_SRC_DIR");
  if (dir.empty()) return std::nullopt;
  if (!is_file(dir / "include/cutlass/cutlass.h")) {
    throw InputError(
        fmt::format("CUTLASS_SRC_DIR is {}, which has no include/cutlass/cutlass.h", dir.string()),
        "point it at the top of a CUTLASS checkout, or unset it");
  }
  const std::string found = cutlass_version_in(dir);
  // A build.toml names no patch release, and version.h has lagged behind some.
  const auto version = Version::parse(found);
  const std::string held = wanted.series() ? found : commit_of(dir);
  if (wanted.series() ? !version || version->series() != wanted.series()
                      : held != wanted.revision) {
    throw InputError(
        fmt::format("the project asks for CUTLASS {}, but CUTLASS_SRC_DIR holds CUTLASS {}",
                    wanted.revision, held.empty() ? "of an unknown version" : held),
        "unset it, point it at that version, or name its version in the manifest");
  }
  return cutlass_sdk({"cutlass-" + found, fs::canonical(dir)}, found);
}

}  // namespace

PinnedToolchains::PinnedToolchains(Store& store, Table table, const fs::path& project_dir,
                                   bool frozen)
    : store_(store),
      table_(std::move(table)),
      lock_path_(project_dir / "kernmill.lock"),
      frozen_(frozen),
      lock_(read_lock(lock_path_)) {}

const Pin* PinnedToolchains::pin_of(const std::string& name) const {
  const auto locked = lock_.find(name);
  if (locked != lock_.end()) return &locked->second;
  if (!frozen_) return nullptr;
  throw InputError(fmt::format("{} does not pin {}", display_path(lock_path_), name), kLockIt);
}

Tree PinnedToolchains::ensure(const Recipe& recipe) {
  if (trees_.contains(recipe.name)) return trees_[recipe.name];
  const Installed installed = store_.ensure(recipe, pin_of(recipe.name));
  used_[recipe.name] = installed.pin;
  return trees_[recipe.name] = installed.tree;
}

Compiler PinnedToolchains::gcc(const Needs& needs) {
  const std::string& cpu = needs.cpu;
  const std::string version = table_.gcc_for(cpu, needs.cuda).str();
  const std::string target = conda_subdir(cpu);
  const std::string triple = cpu + "-conda-linux-gnu";
  const Tree tree = ensure(
      {.name = fmt::format("gcc-{}-{}-{}", version, cpu, conda_subdir()),
       .source = "conda",
       .specs = {fmt::format("gxx_impl_{}={}", target, version),
                 fmt::format("sysroot_{}=2.28", target)},
       .wanted = [&](const std::string& name) { return !contains(table_.unused_packages, name); },
       .finish =
           [&](const fs::path& dir) {
             // conda's specs give every library an RPATH into the toolchain.
             for (const auto& entry : fs::directory_iterator(dir / "lib/gcc" / triple)) {
               fs::remove(entry.path() / "specs");
             }
           }});
  return {.tree = tree,
          .id = tree.seal,
          .cxx = "bin/" + triple + "-g++",
          .cc = "bin/" + triple + "-gcc",
          .libstdcxx = find_runtime(tree, triple, "libstdc++.so"),
          .libgcc = find_runtime(tree, triple, "libgcc_s.so.1")};
}

Toolkit PinnedToolchains::cuda(const Version& version, const std::string& cpu) {
  const CudaSeries& series = table_.cuda_series(version);
  Recipe recipe =
      !series.archives.empty()
          ? archived_toolkit_recipe(version, table_.cuda_archives, series.archives)
          : toolkit_recipe("cuda", version,
                           series.packages.empty() ? table_.cuda_packages : series.packages);
  recipe.wanted = [&](const auto& name) { return !contains(table_.unused_packages, name); };
  const Tree tree = ensure(recipe);
  const std::string target = cuda_target_name();
  Toolkit toolkit{.tree = tree,
                  .id = tree.seal,
                  .nvcc = "bin/nvcc",
                  .include = fmt::format("targets/{}/include", target),
                  .cudart = fmt::format("{}/targets/{}/lib/libcudart.so", tree.dir, target)};
  if (cpu == host_cpu()) {
    toolkit.static_cudart = fmt::format("targets/{}/lib/libcudart_static.a", target);
  } else {
    // The headers are the same for every CPU.
    toolkit.flags = {"-target-dir", target};
  }
  return toolkit;
}

Sdk PinnedToolchains::torch(const Needs& needs) {
  const Version& version = *needs.torch;
  Tree tree = ensure(torch_recipe(version, needs.cpu));
  if (const std::string donor = cuda_donor(table_, version, needs.cpu);
      needs.cuda && !donor.empty())
    tree = torch_with_cuda(tree, ensure(torch_recipe(version, donor)));
  return torch_sdk(tree, version);
}

Sdk PinnedToolchains::cutlass(const std::string& name) {
  const CutlassRelease release = table_.cutlass_release(name);
  const bool wheel = !release.wheel.empty();
  const bool local = !get_env("CUTLASS_SRC_DIR").empty();
  const std::string& version = release.revision;
  const Recipe recipe{
      .name = release.name(),
      .source = wheel ? "pypi" : "archive",
      .specs =
          wheel ? Strings{"nvidia-cutlass==" + release.wheel} : Strings{release.archive, version},
      .cpu = host_cpu(),
      .place = [wheel](std::string_view member) {
        constexpr std::string_view kInWheel = "cutlass_library/source/";
        if (wheel && !member.starts_with(kInWheel)) return std::string();
        member.remove_prefix(wheel ? kInWheel.size() : member.find('/') + 1);
        return std::string(starts_with_any(member, {"include/", "tools/util/include/"}) ? member
                                                                                        : "");
      }};
  if (wheel || !local || lock_.contains(recipe.name)) {
    try {
      return cutlass_sdk(ensure(recipe), version);
    } catch (const Error& error) {
      if (frozen_ || !is_failed_fetch(error)) throw;
      if (!local)
        throw with_other_way(error, "set CUTLASS_SRC_DIR to a checkout of CUTLASS " + version);
      console::warning(fmt::format("{}\nusing CUTLASS_SRC_DIR instead", error.what()));
    }
  }
  return *local_cutlass(release);
}

Sdk PinnedToolchains::stable_abi_shim(bool local_first) {
  const Value entry = parse_toml(embedded("build-toml.toml"), "build-toml.toml")
                          .find("headers")
                          .find(kStableAbiShim);
  const std::string variable = entry.find("variable").string();
  const std::string version = entry.find("version").string();
  const Strings folders = entry.find("include").strings();
  const Recipe recipe{.name = fmt::format("{}-{}", kStableAbiShim, version),
                      .source = "archive",
                      .specs = {entry.find("archive").string(), version},
                      .place = [&](std::string_view member) {
                        member.remove_prefix(member.find('/') + 1);
                        return std::string(member.starts_with(folders[0] + "/") ? member : "");
                      }};
  const fs::path local = get_env(variable.c_str());
  if (!local.empty() && (local_first || (!frozen_ && !lock_.contains(recipe.name)))) {
    if (is_file(local / entry.find("proof").string()))
      return {{kStableAbiShim, fs::canonical(local)}, kStableAbiShim, folders};
    throw InputError(fmt::format("{} is {}, which has no {}", variable, local.string(),
                                 entry.find("proof").string()),
                     "point it at the top of a checkout of huggingface/kernels, or unset it");
  }
  try {
    return {ensure(recipe), kStableAbiShim, folders};
  } catch (const Error& error) {
    if (!is_failed_fetch(error)) throw;
    throw with_other_way(error,
                         fmt::format("set {} to a checkout of huggingface/kernels", variable));
  }
}

Sdk PinnedToolchains::dependency(const std::string& name, bool local_first) {
  if (name == kStableAbiShim) return stable_abi_shim(local_first);
  const auto local = local_first ? local_cutlass(table_.cutlass_release(name)) : std::nullopt;
  return local ? *local : cutlass(name);
}

Sdk PinnedToolchains::headers(const std::string& requirement, const Strings& folders,
                              const std::string& cpu) {
  const Tree tree = ensure(headers_recipe(requirement, cpu));
  for (const std::string& folder : folders) {
    if (is_dir(fs::path(tree.dir) / folder)) continue;
    Strings known;
    for (const std::string& file : list_files(tree.dir)) {
      const size_t at = file.find("/include/");
      if (at != std::string::npos) append_new(known, {file.substr(0, at) + "/include"});
    }
    throw InputError(
        fmt::format("{} has no folder {}", requirement, folder),
        known.empty() ? "give its path from site-packages, in `headers`" : suggest(folder, known));
  }
  return {tree, requirement, folders};
}

fs::path PinnedToolchains::generator_packages(const std::string& generator,
                                              const Strings& requirements) {
  std::string name = "generator-" + generator;
  std::ranges::replace_if(name, [](char c) { return !is_word_char(c); }, '-');
  name += "-" + sha256_parts(requirements).substr(0, 8);
  const Pin* locked = pin_of(name);
  const auto [dir, pin] = ensure_python_packages(store_, name, requirements, locked);
  if (!frozen_) {
    if (!pin.packages.empty()) used_[name] = pin;
    return dir;
  }
  for (const Package& package : pin.packages) {
    if (std::ranges::count(locked->packages, package.name, &Package::name) > 0) continue;
    throw InputError(fmt::format("{} does not pin {}, which {} needs with this python3",
                                 display_path(lock_path_), package.name, name),
                     kLockIt);
  }
  used_[name] = *locked;
  return dir;
}

Toolchain PinnedToolchains::provide(const Needs& needs) {
  Toolchain toolchain{.env = base_environment("/usr/bin:/bin"), .gcc = gcc(needs)};
  if (needs.cuda) toolchain.cuda = cuda(*needs.cuda, needs.cpu);
  if (needs.ptxas) {
    Toolkit& toolkit = *toolchain.cuda;
    toolkit.tree = mixed_toolkit(toolkit.tree, cuda(*needs.ptxas, needs.cpu).tree);
    toolkit.id = toolkit.tree.seal;
  }
  if (needs.torch) {
    toolchain.framework = torch(needs);
  } else if (needs.tvm_ffi) {
    const Recipe recipe = tvm_ffi_recipe(*needs.tvm_ffi, needs.cpu);
    toolchain.framework = tvm_ffi_sdk(ensure(recipe), *needs.tvm_ffi);
  }
  if (needs.python) {
    toolchain.python = Sdk{
        ensure(python_recipe(*needs.python)), "Python", {"include/python" + needs.python->str()}};
  }
  for (const std::string& name : needs.depends) toolchain.depends.push_back(dependency(name));
  for (const auto& [requirement, folders] : needs.headers) {
    toolchain.headers.push_back(headers(requirement, folders, needs.cpu));
  }
  return toolchain;
}

bool PinnedToolchains::save(bool prune) const {
  const auto merged = [&](const Lock& stored) {
    Lock lock = used_;
    if (!prune) lock.insert(stored.begin(), stored.end());
    return lock;
  };
  if (merged(lock_) == lock_) return false;
  // Another build of this project may have added pins meanwhile.
  const FolderLock guard(fs::weakly_canonical(lock_path_).parent_path());
  save_file(lock_path_, format_lock(merged(read_lock(lock_path_))));
  return true;
}

}  // namespace km
