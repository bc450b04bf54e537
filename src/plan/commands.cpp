#include "plan/commands.hpp"

namespace km {
namespace {

constexpr const char* kSource = "_src";
constexpr const char* kGcc = "_gcc";
constexpr const char* kCuda = "_cuda";

std::string under(const std::string& mount, const std::string& path) {
  if (path.starts_with('/')) return path;
  return path == "." ? mount : fmt::format("{}/{}", mount, path);
}

std::string depends_mount(size_t index) {
  return index == 0 ? "_cutlass" : fmt::format("_depends{}", index);
}

// Tables may name different versions of CUTLASS.
bool sees(const Goal& goal, const Unit& unit, const std::string& mount) {
  const Strings& depends = goal.binary.needs.depends;
  for (size_t i = 0; i < depends.size(); ++i) {
    if (mount == depends_mount(i)) return is_one_of(depends[i], {unit.cutlass, kStableAbiShim});
  }
  return true;
}

// Each with the name of its mount.
std::vector<std::pair<std::string, const Sdk*>> sdks(const Goal& goal) {
  const Toolchain& toolchain = goal.toolchain;
  std::vector<std::pair<std::string, const Sdk*>> all;
  for (size_t i = 0; i < toolchain.depends.size(); ++i)
    all.emplace_back(depends_mount(i), &toolchain.depends[i]);
  for (size_t i = 0; i < toolchain.headers.size(); ++i) {
    all.emplace_back(fmt::format("_headers{}", i), &toolchain.headers[i]);
  }
  if (toolchain.python) all.emplace_back("_python", &*toolchain.python);
  all.emplace_back(goal.framework_path("."), &toolchain.framework);
  return all;
}

Strings abi_defines(const Goal& goal) {
  const Needs& needs = goal.binary.needs;
  Strings flags;
  if (needs.cxx98) flags.emplace_back("-D_GLIBCXX_USE_CXX11_ABI=0");
  // pybind11 shares Torch's classes only with modules that name the GCC which built Torch.
  // A host's Torch with the newer ABI is mostly one that the host's GCC built.
  if (needs.torch && *needs.torch < Version(2, 8) && goal.binary.spec->full_python() &&
      (needs.cxx98 || goal.toolchain.pinned()))
    flags.push_back(fmt::format("-DPYBIND11_BUILD_ABI=\"_cxxabi{}\"", needs.cxx98 ? 1011 : 1016));
  return flags;
}

Strings unit_defines(const Goal& goal, const Unit& unit) {
  const BinarySpec& spec = *goal.binary.spec;
  Strings flags = spec.defines_for(goal.binary.needs.cuda ? "cuda" : "cpu", goal.id);
  if (is_free_threaded(goal.binary.needs.python))
    std::erase_if(flags, [](const auto& flag) { return flag.starts_with("-DPy_LIMITED_API"); });
  if (unit.language == Language::cuda) append(flags, spec.defaults.device_defines);
  append(flags, abi_defines(goal));
  return flags;
}

Strings preprocessor_flags(const Goal& goal, const Unit& unit) {
  const Defaults& defaults = goal.binary.spec->defaults;
  Strings flags = unit_defines(goal, unit);
  for (const std::string& dir : unit.include) flags.push_back("-I" + under(kSource, dir));
  for (const std::string& dir : defaults.include) flags.push_back("-I" + under(kSource, dir));
  // Sources name the header as if it lay in the project's torch-ext/.
  if (defaults.registration_header) append(flags, {"-I_generated/torch-ext", "-I_generated"});
  for (const auto& [mount, sdk] : sdks(goal)) {
    if (!sees(goal, unit, mount)) continue;
    for (const std::string& dir : sdk->includes) append(flags, {"-isystem", under(mount, dir)});
  }
  return flags;
}

Strings gcc_flags(const Goal& goal) {
  // Unique symbols would tie two builds of one kernel together in a process.
  Strings flags{"-fPIC", "-fno-gnu-unique", "-fno-canonical-system-headers"};
  // The linker drops what is unused, and every call between functions names its target.
  append(flags, {"-ffunction-sections", "-fdata-sections"});
  // Keeps the compiler's own headers under its mount, wherever it is installed.
  if (goal.toolchain.pinned()) flags.emplace_back("-no-canonical-prefixes");
  return flags;
}

Strings host_flags(const Goal& goal, const Unit& unit) {
  const Defaults& defaults = goal.binary.spec->defaults;
  Strings flags = preprocessor_flags(goal, unit);
  append(flags, toolkit_include_flags(goal));
  append(flags, gcc_flags(goal));
  if (!goal.binary.user.debug) append(flags, {"-O3", "-DNDEBUG"});
  if (unit.language != Language::c)
    flags.push_back(fmt::format("-std={}{}", defaults.dialect, goal.binary.standard));
  append(flags, defaults.host_flags);
  append(flags, with_root(goal.binary.flags_of(unit)));
  return flags;
}

Strings nvcc_flags(const Goal& goal, const Unit& unit) {
  const Defaults& defaults = goal.binary.spec->defaults;
  const UserFlags& user = goal.binary.user;
  Strings flags = with_root(user.nvcc_before);
  append(flags, preprocessor_flags(goal, unit));
  if (!defaults.device_assertions && !user.debug) flags.emplace_back("-DNDEBUG");
  flags.push_back("-Xcompiler=" + join(gcc_flags(goal), ","));
  Flags own = parse_flags(with_root(goal.binary.flags_of(unit)));
  // The project's value wins either way, but nvcc warns about each repeat.
  if (words_of(with_effect(own, kNamesStandard)).empty())
    flags.push_back(fmt::format("-std=c++{}", goal.binary.standard));
  if (!user.debug) flags.emplace_back("-O3");
  append(flags, defaults.nvcc_flags);
  // Beside -gencode, nvcc takes no -dlto but a kind of code.
  const bool lto = !unit.archs.empty() && !relocatable_flag(goal.own_flags(unit)).empty() &&
                   std::erase_if(own, [](const Flag& flag) { return flag.has(kDeviceLto); }) > 0;
  for (const Arch& arch : unit.archs) {
    flags.push_back(
        fmt::format("-gencode=arch=compute_{0},code={1}_{0}", arch.code(), lto ? "lto" : "sm"));
    if (arch.ptx)
      flags.push_back(fmt::format("-gencode=arch=compute_{0},code=compute_{0}", arch.code()));
  }
  append(flags, words_of(own));
  return flags;
}

}  // namespace

std::string Goal::library_name() const {
  const Needs& needs = binary.needs;
  if (is_free_threaded(needs.python)) return id + needs.python->module_suffix(needs.cpu);
  return id + (needs.torch ? ".abi3.so" : ".so");
}

std::string Goal::cxx() const { return under(kGcc, toolchain.gcc.cxx); }
std::string Goal::cc() const { return under(kGcc, toolchain.gcc.cc); }
std::string Goal::cuda_path(const std::string& path) const { return under(kCuda, path); }

std::string Goal::framework_path(const std::string& path) const {
  return under(binary.needs.torch ? "_torch" : "_tvm_ffi", path);
}

PathMap Goal::paths() const {
  PathMap paths{{{kSource, cell.source_root()}}};
  if (!cell.view.empty()) paths.mounts[0].origin = cell.project->root;
  const auto mount = [&](const std::string& name, const Tree& tree) {
    if (!tree.dir.empty()) paths.mounts.push_back({name, tree.dir, tree.seal});
  };
  mount(kGcc, toolchain.gcc.tree);
  if (toolchain.cuda) mount(kCuda, toolchain.cuda->tree);
  for (const auto& [name, sdk] : sdks(*this)) mount(name, sdk->tree);
  return paths;
}

Flags Goal::own_flags(const Unit& unit) const {
  Strings words = unit.language == Language::cuda ? binary.user.nvcc_before : Strings{};
  append(words, binary.flags_of(unit));
  return parse_flags(with_root(std::move(words)));
}

Invocation Goal::command(const Unit& unit) const {
  const std::string source = under(kSource, unit.path);
  if (unit.language != Language::cuda) {
    const std::string compiler = unit.language == Language::c ? cc() : cxx();
    return {unit.language, {compiler}, parse_flags(host_flags(*this, unit)), source};
  }
  Strings driver{cuda_path(toolchain.cuda->nvcc), "-forward-unknown-to-host-compiler", "-ccbin",
                 cxx()};
  append(driver, toolchain.cuda->flags);
  Flags flags = parse_flags(nvcc_flags(*this, unit));
  // nvcc keeps its files in the step's folder, from where they are copied there.
  for (Flag& flag : flags) {
    if (flag.name.ends_with("keep-dir")) flag = parse_flags({"--keep"})[0];
  }
  return {unit.language, driver, std::move(flags), source};
}

Strings toolkit_include_flags(const Goal& goal) {
  if (!goal.toolchain.cuda) return {};
  const std::string include = goal.cuda_path(goal.toolchain.cuda->include);
  Strings flags;
  // As a system folder, /usr/include would come before the C++ library's own.
  if (include != "/usr/include") flags = {"-isystem", include};
  append(flags, {"-isystem", include + "/cccl"});
  return flags;
}

Strings with_root(Strings flags) {
  for (std::string& flag : flags) flag = replace_all(flag, "{root}", kSource);
  return flags;
}

}  // namespace km
