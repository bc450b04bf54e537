#include "compile/commands.hpp"

#include "base/embedded.hpp"
#include "base/hash.hpp"

namespace km {
namespace {

constexpr const char* kSource = "_src";
constexpr const char* kGcc = "_gcc";
constexpr const char* kCuda = "_cuda";
constexpr const char* kPlain = "--plain shares nothing";

std::string under(const std::string& mount, const std::string& path) {
  if (path.starts_with('/')) return path;
  return path == "." ? mount : fmt::format("{}/{}", mount, path);
}

std::string depends_mount(size_t index) {
  return index == 0 ? "_cutlass" : fmt::format("_depends{}", index);
}

// Tables may name different versions of CUTLASS.
bool sees(const Target& target, const Unit& unit, const std::string& mount) {
  const Strings& depends = target.binary.needs.depends;
  for (size_t i = 0; i < depends.size(); ++i) {
    if (mount == depends_mount(i)) return is_one_of(depends[i], {unit.cutlass, kStableAbiShim});
  }
  return true;
}

// Each with the name of its mount.
std::vector<std::pair<std::string, const Sdk*>> sdks(const Target& target) {
  const Toolchain& toolchain = target.toolchain;
  std::vector<std::pair<std::string, const Sdk*>> all;
  for (size_t i = 0; i < toolchain.depends.size(); ++i)
    all.emplace_back(depends_mount(i), &toolchain.depends[i]);
  for (size_t i = 0; i < toolchain.headers.size(); ++i) {
    all.emplace_back(fmt::format("_headers{}", i), &toolchain.headers[i]);
  }
  if (toolchain.python) all.emplace_back("_python", &*toolchain.python);
  all.emplace_back(target.framework_path("."), &toolchain.framework);
  return all;
}

Strings unit_defines(const Target& target, const Unit& unit) {
  const BinarySpec& spec = *target.binary.spec;
  Strings flags = spec.defines_for(target.binary.needs.cuda ? "cuda" : "cpu", target.id);
  if (is_free_threaded(target.binary.needs.python))
    std::erase_if(flags, [](const auto& flag) { return flag.starts_with("-DPy_LIMITED_API"); });
  if (unit.language == Language::cuda) append(flags, spec.defaults.device_defines);
  return flags;
}

Strings preprocessor_flags(const Target& target, const Unit& unit) {
  const Defaults& defaults = target.binary.spec->defaults;
  Strings flags = unit_defines(target, unit);
  for (const std::string& dir : unit.include) flags.push_back("-I" + under(kSource, dir));
  for (const std::string& dir : defaults.include) flags.push_back("-I" + under(kSource, dir));
  // Sources name the header as if it lay in the project's torch-ext/.
  if (defaults.registration_header) append(flags, {"-I_generated/torch-ext", "-I_generated"});
  for (const auto& [mount, sdk] : sdks(target)) {
    if (!sees(target, unit, mount)) continue;
    for (const std::string& dir : sdk->includes) append(flags, {"-isystem", under(mount, dir)});
  }
  return flags;
}

Strings gcc_flags(const Target& target) {
  // Unique symbols would tie two builds of one kernel together in a process.
  Strings flags{"-fPIC", "-fno-gnu-unique", "-fno-canonical-system-headers"};
  // The linker drops what is unused, and every call between functions names its target.
  append(flags, {"-ffunction-sections", "-fdata-sections"});
  // Keeps the compiler's own headers under its mount, wherever it is installed.
  if (target.toolchain.pinned()) flags.emplace_back("-no-canonical-prefixes");
  return flags;
}

const std::string& this_cpu() {
  static const std::string digest = [] {
    Strings traits;
    const std::string text = try_read_file("/proc/cpuinfo").value_or(random_name());
    for (const std::string_view line : lines(text)) {
      if (starts_with_any(line, {"flags", "model name", "cache size", "Features", "CPU part"})) {
        append_new(traits, {std::string(line)});
      }
    }
    return sha256_parts(traits);
  }();
  return digest;
}

}  // namespace

std::string Target::library_name() const {
  const Needs& needs = binary.needs;
  if (is_free_threaded(needs.python)) return id + needs.python->module_suffix(needs.cpu);
  return id + (needs.torch ? ".abi3.so" : ".so");
}

std::string Target::cxx() const { return under(kGcc, toolchain.gcc.cxx); }
std::string Target::cc() const { return under(kGcc, toolchain.gcc.cc); }
std::string Target::cuda_path(const std::string& path) const { return under(kCuda, path); }

std::string Target::framework_path(const std::string& path) const {
  return under(binary.needs.torch ? "_torch" : "_tvm_ffi", path);
}

Strings Target::own_flags(const Unit& unit) const {
  Strings flags = unit.flags;
  if (unit.language == Language::cuda) {
    append(flags, nvcc_before);
    append(flags, nvcc_after);
  }
  return flags;
}

Strings CompileCommand::with(const Strings& mode) const {
  Strings argv = driver;
  for (const Strings* part : {&preprocessor, &options, &mode}) append(argv, *part);
  return argv;
}

Strings toolkit_include_flags(const Target& target) {
  if (!target.toolchain.cuda) return {};
  const std::string include = target.cuda_path(target.toolchain.cuda->include);
  Strings flags;
  // As a system folder, /usr/include would come before the C++ library's own.
  if (include != "/usr/include") flags = {"-isystem", include};
  append(flags, {"-isystem", include + "/cccl"});
  return flags;
}

CompileCommand host_command(const Target& target, const Unit& unit) {
  const bool c = unit.language == Language::c;
  CompileCommand command{
      {c ? target.cc() : target.cxx()}, preprocessor_flags(target, unit), gcc_flags(target)};
  append(command.preprocessor, toolkit_include_flags(target));
  append(command.options, {"-O3", "-DNDEBUG"});
  const CellBinary& binary = target.binary;
  const Defaults& defaults = binary.spec->defaults;
  if (!c) command.options.push_back(fmt::format("-std={}{}", defaults.dialect, binary.standard));
  append(command.options, defaults.host_flags);
  append(command.options, with_root(unit.flags));
  return command;
}

CompileCommand nvcc_command(const Target& target, const Unit& unit) {
  const Toolkit& cuda = *target.toolchain.cuda;
  CompileCommand command{
      {target.cuda_path(cuda.nvcc), "-forward-unknown-to-host-compiler", "-ccbin", target.cxx()},
      preprocessor_flags(target, unit),
      {"-Xcompiler=" + join(gcc_flags(target), ",")}};
  append(command.driver, cuda.flags);
  append(command.driver, target.nvcc_before);
  Strings& options = command.options;
  const CellBinary& binary = target.binary;
  if (!binary.spec->defaults.device_assertions) options.insert(options.begin(), "-DNDEBUG");
  Strings own = with_root(unit.flags);
  append(own, target.nvcc_after);
  // The project's value wins either way, but nvcc warns about each repeat.
  const auto sets = [&](std::initializer_list<std::string_view> prefixes) {
    return std::ranges::any_of(own,
                               [&](const auto& flag) { return starts_with_any(flag, prefixes); });
  };
  if (!sets({"-std", "--std"})) options.push_back(fmt::format("-std=c++{}", binary.standard));
  options.emplace_back("-O3");
  append(options, binary.spec->defaults.nvcc_flags);
  // Beside -gencode, nvcc takes no -dlto but a kind of code.
  const bool lto = !unit.archs.empty() && !relocatable_flag(target, unit).empty() &&
                   std::erase(own, "-dlto") + std::erase(own, "--dlink-time-opt") > 0;
  for (const Arch& arch : unit.archs) {
    options.push_back(
        fmt::format("-gencode=arch=compute_{0},code={1}_{0}", arch.code(), lto ? "lto" : "sm"));
    if (arch.ptx)
      options.push_back(fmt::format("-gencode=arch=compute_{0},code=compute_{0}", arch.code()));
  }
  append(options, own);
  return command;
}

Strings with_root(Strings flags) {
  for (std::string& flag : flags) flag = replace_all(flag, "{root}", kSource);
  return flags;
}

std::string source_path(const Unit& unit) { return under(kSource, unit.path); }

Step new_step(const Target& target, std::string kind, std::string unit) {
  const Toolchain& toolchain = target.toolchain;
  Step step{.kind = std::move(kind),
            .scope = target.cell.project->name,
            .origin = target.cell.project->root,
            .cell = target.cell.name(),
            .unit = std::move(unit),
            .tool = toolchain.gcc.id,
            .env = toolchain.env,
            .mounts = {{kSource, target.cell.project->root}},
            .uncached = target.plain ? kPlain : ""};
  step.huge_pages = !target.plain;
  const auto mount = [&](const std::string& name, const Tree& tree) {
    if (!tree.dir.empty()) step.mounts.push_back({name, tree.dir, tree.seal});
  };
  mount(kGcc, toolchain.gcc.tree);
  if (toolchain.cuda) mount(kCuda, toolchain.cuda->tree);
  for (const auto& [name, sdk] : sdks(target)) mount(name, sdk->tree);
  return step;
}

void set_command(Step& step, Strings argv) {
  step.argv = std::move(argv);
  if (std::ranges::any_of(step.argv, [](const auto& arg) { return arg.ends_with("=native"); })) {
    step.tool += this_cpu();
  }
}

// A unit with Torch's headers needs about this many KiB in all, so GCC need not collect garbage.
Strings quicker_gcc_flags(const Target& target, const Unit& unit) {
  for (const std::string& flag : target.own_flags(unit)) {
    for (const std::string& part : flag_parts(flag)) {
      // The object would record the command line.
      if (starts_with_any(part, {"-g", "-G", "--debug", "--device-debug", "-frecord", "-flto"}) &&
          part != "-gencode")
        return {};
    }
  }
  return {"--param=ggc-min-heapsize=1572864"};
}

std::vector<Input> generated_headers(const Target& target) {
  if (!target.binary.spec->defaults.registration_header) return {};
  return {{.name = "_generated/torch-ext/registration.h",
           .text = std::string(embedded("templates/registration.h"))}};
}

std::string relocatable_flag(const Target& target, const Unit& unit) {
  if (unit.language != Language::cuda) return {};
  const Strings flags = target.own_flags(unit);
  std::string found;
  for (size_t i = 0; i < flags.size(); ++i) {
    std::string flag = flags[i];
    if (is_one_of(flag, {"-rdc", "--relocatable-device-code"}) && i + 1 < flags.size())
      flag += "=" + flags[++i];
    if (starts_with_any(flag, {"-rdc=", "--relocatable-device-code="}) ||
        is_one_of(flag, {"-dc", "--device-c"}))
      found = flag.ends_with("=false") ? "" : flag;
  }
  return found;
}

Strings flag_parts(const std::string& flag) {
  return starts_with_any(flag, {"-D", "-U", "-I"}) ? Strings{} : split(flag, "=, ");
}

std::string flag_like(const Target& target, const Unit& unit,
                      std::initializer_list<std::string_view> prefixes) {
  for (const std::string& flag : target.own_flags(unit)) {
    for (const std::string& part : flag_parts(flag)) {
      if (starts_with_any(part, prefixes) || starts_with_any(flag, prefixes)) return flag;
    }
  }
  return {};
}

std::string untrackable_flag(const Strings& args) {
  for (const std::string& arg : args) {
    for (const std::string& part : flag_parts(arg)) {
      if (starts_with_any(part, {"@", "-fprofile", "-fauto-profile", "-fbranch-probabilities",
                                 "-fplugin", "-fmodule", "-fpch", "-B", "-M"}) ||
          is_one_of(part, {"--options-file", "-optf", "-specs", "--specs", "-wrapper", "--coverage",
                           "-ccbin", "--compiler-bindir", "-src-in-ptx", "--source-in-ptx", "-ldir",
                           "--libdevice-directory", "--apply-controls", "-gsplit-dwarf"})) {
        return arg;
      }
    }
    if (arg.ends_with("-arch=native") || arg.ends_with("-architecture=native")) return arg;
  }
  return {};
}

std::string reason_to_run_whole(const Target& target, const Unit& unit) {
  if (target.plain) return kPlain;
  const std::string flag = untrackable_flag(target.own_flags(unit));
  return flag.empty() ? "" : fmt::format("`{}` may read files that are not tracked", flag);
}

}  // namespace km
