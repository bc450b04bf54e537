#include "toolchain/host.hpp"

#include "base/embedded.hpp"
#include "base/error.hpp"
#include "base/machine.hpp"
#include "compilers/command.hpp"
#include "compilers/nvcc_plan.hpp"
#include "formats/document.hpp"

namespace km {
namespace {

constexpr const char* kUsePinned = "install it, or drop `--toolchain host` to use a pinned one";

// Of "ccache g++", the "g++". Flags are refused, since dropping them would give another binary.
std::string compiler_name(const char* variable, const char* fallback) {
  std::string name = fallback;
  for (const std::string& word : split(get_env(variable), " ")) {
    if (word.starts_with('-')) {
      throw InputError(fmt::format("{} holds the flag {}", variable, word),
                       "name only the compiler there, and put flags in the manifest");
    }
    name = word;
  }
  return name;
}

// Passes over compiler caches that pose as the compiler: they would hide its identity.
fs::path find_compiler(const std::string& name) {
  for (const std::string& dir : split(get_env("PATH"), ":")) {
    fs::path path = find_program(name, dir);
    if (!path.empty() && !has(fs::canonical(path).filename().native(), "ccache")) return path;
  }
  throw Error(fmt::format("there is no {} on PATH", name), kUsePinned);
}

std::string ask(const Strings& argv, const Environment& env) {
  const Exit exit = run({.argv = argv, .env = env});
  if (!exit.ok()) throw Error(fmt::format("{} does not run\n{}", argv[0], exit.output), kUsePinned);
  return std::string(trim(exit.output));
}

Environment host_environment() {
  Environment env = base_environment("/usr/bin:/bin");
  // Environment modules set up a compiler through these. LIBRARY_PATH is left out: what a link
  // found there would not be part of its key.
  for (const char* name : {"CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH", "LD_LIBRARY_PATH"}) {
    Strings dirs = split(get_env(name), ":");
    for (std::string& dir : dirs) dir = fs::absolute(dir);
    if (!dirs.empty()) env[name] = join(dirs, ":");
  }
  return env;
}

// It has no id yet.
Compiler found_gcc(const std::string& cxx, const std::string& cc, Environment& env) {
  Compiler gcc{.tree = {"host"}, .cxx = find_compiler(cxx), .cc = find_compiler(cc)};
  // Not all of PATH, which differs from shell to shell and would spoil every key.
  // Its order stays, so that GCC finds the same assembler and linker.
  Strings path;
  for (const std::string& dir : split(get_env("PATH"), ":")) {
    for (const char* name : {"as", "ld"}) {
      if (const fs::path tool = find_program(name, dir);
          !tool.empty() && tool == find_program(name))
        append_new(path, {tool.parent_path()});
    }
  }
  append_new(path, {fs::path(gcc.cxx).parent_path(), "/usr/bin", "/bin"});
  env["PATH"] = join(path, ":");
  return gcc;
}

Compiler host_gcc(const std::string& cxx, const std::string& cc, Environment& env,
                  FileDigests& digests) {
  Compiler gcc = found_gcc(cxx, cc, env);
  Strings parts{digests.of(gcc.cxx), digests.of(gcc.cc), ask({gcc.cxx, "--version"}, env)};
  for (const char* program : {"cc1plus", "cc1", "as", "ld"}) {
    const std::string name = ask({gcc.cxx, fmt::format("-print-prog-name={}", program)}, env);
    parts.push_back(digests.of(find_program(name, env["PATH"])));
  }
  for (const char* file : {"libstdc++.so", "libc.so.6", "libgcc.a", "crtbeginS.o", "specs"}) {
    const std::string name = ask({gcc.cxx, fmt::format("-print-file-name={}", file)}, env);
    parts.push_back(name.starts_with('/') ? digests.of(name) : "");
  }
  gcc.id = sha256_parts(parts);
  return gcc;
}

// A script may do anything, but for one that only starts a program by its whole path, as Debian's
// nvcc does.
fs::path program_behind(const fs::path& path, int depth = 0) {
  constexpr int kDeepest = 8;
  const std::string text = file_start(path, 1 << 16);
  if (!text.starts_with("#!")) return path;
  Strings words;
  for (const std::string_view line : lines(text)) {
    if (!line.starts_with('#')) append(words, split(line, " \t"));
  }
  if (depth == kDeepest || !lines(text)[0].ends_with("sh") || words.size() != 3 ||
      words[0] != "exec" || words[2] != "\"$@\"" || !words[1].starts_with('/') ||
      has_any(words[1], {"$", "`"}) || !is_file(words[1]))
    throw Error(path.native() + " is a script");
  return program_behind(words[1], depth + 1);
}

// Every launch pays for this, so it asks one question. The driver's plan for C++ and C names its
// specs and each program of a compile. The id does not cover links.
Compiler compiling_gcc(const std::string& name, Environment& env, FileDigests& digests) {
  constexpr std::string_view kSpecs = "Reading specs from ";
  Compiler gcc = found_gcc(name, name, env);
  const fs::path driver = program_behind(gcc.cxx);
  const std::string plan =
      ask({gcc.cxx, "-###", "-pipe", "-c", "-xc++", "/dev/null", "-xc", "/dev/null"}, env);
  if (!has(plan, "\ngcc version ")) throw Error(name + " is not GCC");
  if (!has(plan, fmt::format("\nCOLLECT_GCC={}\n", driver.native())))
    throw Error(name + " starts another program, which may depend on the environment");
  Strings parts{digests.of(driver)};
  for (const std::string_view line : lines(plan)) {
    if (line.starts_with(kSpecs))
      parts.push_back(digests.of(std::string(line.substr(kSpecs.size()))));
    if (!line.starts_with(' ')) continue;
    const std::string program = quoted_words(line).at(0);
    append(parts, {std::string(line), digests.of(find_program(program, env["PATH"]))});
  }
  gcc.id = sha256_parts(parts);
  return gcc;
}

fs::path first_file(const Strings& dirs, const char* name) {
  for (const std::string& dir : dirs) {
    if (fs::path path = fs::path(dir) / name; is_file(path)) return path;
  }
  return {};
}

// nvcc's own plan says where its parts are, whatever the distribution's layout.
Toolkit host_cuda(const std::string& name, const Compiler& gcc, const Environment& env,
                  FileDigests& digests) {
  const std::string nvcc = fs::canonical(find_compiler(name));
  Environment probe_env = env;
  probe_env.erase("TMPDIR");
  const Exit exit =
      run({.argv = {nvcc, "--dryrun", "-ccbin", gcc.cxx, "-c", "probe.cu"}, .env = probe_env});
  if (!exit.ok()) throw Error(fmt::format("{} does not run\n{}", nvcc, exit.output), kUsePinned);
  Environment vars = parse_nvcc_plan(exit.output).variables;

  Strings programs = split(vars["PATH"], ":");
  programs.insert(programs.begin(), vars["CICC_PATH"]);
  Strings parts{digests.of(nvcc), digests.of(vars["_HERE_"] + "/nvcc"),
                digests.of(vars["_HERE_"] + "/nvcc.profile"),
                digests.of(vars["NVVMIR_LIBRARY_DIR"] + "/libdevice.10.bc")};
  for (const char* tool : {"cudafe++", "cicc", "ptxas", "fatbinary", "nvlink"}) {
    parts.push_back(digests.of(first_file(programs, tool)));
  }
  Strings dirs;
  for (const std::string& word : split(vars["INCLUDES"] + vars["LIBRARIES"], "\"")) {
    if (starts_with_any(word, {"-I", "-L"})) dirs.push_back(word.substr(2));
  }
  append(dirs, {"/usr/include", fmt::format("/usr/lib/{}-linux-gnu", host_cpu())});
  Toolkit toolkit{.tree = {"host"},
                  .nvcc = nvcc,
                  .include = first_file(dirs, "cuda_runtime.h").parent_path(),
                  .cudart = first_file(dirs, "libcudart.so"),
                  .static_cudart = first_file(dirs, "libcudart_static.a")};
  if (toolkit.include.empty() || toolkit.cudart.empty()) {
    throw Error(fmt::format("the toolkit of {} lacks cuda_runtime.h or libcudart.so", nvcc),
                kUsePinned);
  }
  parts.push_back(digests.of(toolkit.static_cudart));
  parts.push_back(digests.of(first_file(dirs, "libcudadevrt.a")));
  toolkit.id = sha256_parts(parts);
  return toolkit;
}

std::optional<Version> nvcc_version() {
  const std::string text = output_of({compiler_name("CUDACXX", "nvcc"), "--version"}).value_or("");
  const size_t at = text.find("release ");
  if (at == std::string::npos) return std::nullopt;
  return Version::parse(text.substr(at + 8, text.find(',', at) - at - 8));
}

Archs archs_in(const std::optional<std::string>& output) {
  Archs archs;
  for (const std::string& word : split(output.value_or(""), " \r\n")) {
    if (const auto arch = Arch::parse(word)) archs.push_back({arch->number});
  }
  return merge_archs(archs);
}

}  // namespace

HostFacts probe_host(bool with_nvcc) {
  HostFacts host{this_machine()};
  if (const auto text = output_of({"python3", "-c", std::string(embedded("probe_python.py"))})) {
    // Start-up hooks may print first.
    const Value facts = parse_json(text->substr(text->rfind('\n') + 1), "python3's answer");
    host.torch = facts.find("torch").optional_version();
    host.cuda = facts.find("torch-cuda").optional_version();
    host.tvm_ffi = facts.find("tvm-ffi").optional_version();
    host.torch_dir = facts.find("torch-dir").string_or("");
    host.tvm_ffi_dir = facts.find("tvm-ffi-dir").string_or("");
    host.python_include = facts.find("include").string();
    host.python = PythonVersion::parse(facts.find("python").string());
    host.site_packages = facts.find("site-packages").string();
    host.python_path = facts.find("path").strings();
    host.backend = facts.find("torch-backend").string_or("");
    if (facts.find("torch-abi")) host.torch_abi = StringAbi::cxx98;
    host.torch_snapshot = facts.find("torch-snapshot").string_or("");
  }
  if (with_nvcc) host.nvcc = nvcc_version();
  if (host.nvcc) host.nvcc_gpus = nvcc_gpus(compiler_name("CUDACXX", "nvcc"));
  return host;
}

Archs nvcc_gpus(const std::string& nvcc) { return archs_in(output_of({nvcc, "--list-gpu-code"})); }

Archs local_gpu_archs() {
  return archs_in(output_of({"nvidia-smi", "--query-gpu=compute_cap", "--format=csv,noheader"}));
}

std::optional<Sdk> installed_headers(const HostFacts& host, const std::string& requirement,
                                     const Strings& folders) {
  const std::string record =
      replace_all(replace_all(requirement, "-", "_"), "==", "-") + ".dist-info";
  for (const fs::path dir : host.python_path) {
    const auto present = [&](const std::string& folder) { return is_dir(dir / folder); };
    if (dir.is_absolute() && present(record) && std::ranges::all_of(folders, present)) {
      return Sdk{{"host", dir}, requirement, folders};
    }
  }
  return std::nullopt;
}

Toolchain given_toolchain(const std::string& gcc, const std::string& nvcc, FileDigests& digests) {
  if (!nvcc.empty()) program_behind(find_compiler(nvcc));
  Toolchain toolchain{.env = host_environment()};
  toolchain.gcc = compiling_gcc(gcc, toolchain.env, digests);
  if (nvcc.empty()) return toolchain;
  toolchain.cuda = host_cuda(nvcc, toolchain.gcc, toolchain.env, digests);
  // It names its headers after the path that it was started by.
  toolchain.cuda->nvcc = find_compiler(nvcc);
  return toolchain;
}

Toolchain host_toolchain(const HostFacts& host, const Needs& needs, FileDigests& digests) {
  Toolchain toolchain{.env = host_environment()};
  toolchain.gcc =
      host_gcc(compiler_name("CXX", "g++"), compiler_name("CC", "gcc"), toolchain.env, digests);
  if (needs.cuda)
    toolchain.cuda =
        host_cuda(compiler_name("CUDACXX", "nvcc"), toolchain.gcc, toolchain.env, digests);
  if (needs.tvm_ffi) toolchain.framework = tvm_ffi_sdk({"host", host.tvm_ffi_dir}, *needs.tvm_ffi);
  if (needs.torch) toolchain.framework = torch_sdk({"host", host.torch_dir}, *needs.torch);
  if (needs.python) {
    if (!is_file(host.python_include / "Python.h")) {
      throw Error(fmt::format("there is no Python.h in {}", host.python_include.string()),
                  "install Python's headers, for example with `apt install python3-dev`");
    }
    toolchain.python = Sdk{{"host", host.python_include}, "Python", {"."}};
  }
  return toolchain;
}

}  // namespace km
