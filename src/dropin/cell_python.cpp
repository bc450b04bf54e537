// Each set of build requirements is installed once, beside the toolchains. A cell gets links to
// those packages in a folder of its own, to which Torch is added.
#include "dropin/cell_python.hpp"

#include "base/console.hpp"
#include "base/embedded.hpp"
#include "base/hash.hpp"
#include "dropin/runtime_kit.hpp"
#include "pypack/pep508.hpp"
#include "testing/python.hpp"
#include "toolchain/clients.hpp"
#include "toolchain/recipes.hpp"

namespace km {
namespace {

fs::path site_packages_of(const fs::path& environment, const PythonVersion& python) {
  return environment / "lib" / ("python" + python.str()) / "site-packages";
}

// All but its site-packages.
void make_environment(const fs::path& dir, const Tree& interpreter, const PythonVersion& python) {
  const fs::path programs = fs::path(interpreter.dir) / "bin";
  write_file(dir / "pyvenv.cfg",
             fmt::format("home = {}\ninclude-system-site-packages = false\n", programs.native()));
  make_dirs(dir / "bin");
  for (const std::string& name : Strings{"python", "python3", "python" + python.str()}) {
    fs::create_symlink(programs / "python3", dir / "bin" / name);
    // Or a Makefile would find the machine's, and compile with another Python's headers.
    const fs::path config = dir / "bin" / (name + "-config");
    write_file(config, embedded("dropin/python-config.sh"));
    fs::permissions(config, fs::perms::owner_exec, fs::perm_options::add);
  }
  make_dirs(site_packages_of(dir, python).parent_path());
}

// Its programs hold its path, so it is made in its place, and marked once it is whole.
fs::path installed_requirements(const Tree& interpreter, const PythonVersion& python,
                                Strings requirements, bool offline) {
  std::ranges::sort(requirements);
  const fs::path parent = toolchain_home() / ".requirements";
  const std::string key = sha256_parts({interpreter.dir, join(requirements, "\n")}).substr(0, 16);
  const fs::path dir = parent / key;
  const fs::path mark = dir / "requirements.txt";
  if (is_file(mark)) return dir;
  const std::string title = fmt::format("{} for Python {}", join(requirements, ", "), python.str());
  if (offline) {
    throw Error(fmt::format("{} are not installed, and --offline forbids fetching them", title),
                "build once where there is a network, or use `--toolchain host`");
  }
  const NamedLock lock(parent / ".locks", key);
  if (is_file(mark)) return dir;
  fs::remove_all(dir);
  make_environment(dir, interpreter, python);
  make_dirs(site_packages_of(dir, python));
  console::print("fetching " + title);
  const ScratchDir scratch(parent);
  Strings arguments{kOrFromSource};
  append(arguments, requirements);
  install_wheels(dir / "bin/python", arguments, "", scratch.path(), title);
  write_file(mark, join(requirements, "\n") + "\n");
  return dir;
}

std::string torch_version_of(const Cell& cell) {
  return fmt::format("{}+{}", cell.needs.torch->str(), cell.variant.compute_name());
}

}  // namespace

Strings requirements_less_torch(Strings requirements) {
  std::erase_if(requirements, [](const std::string& text) {
    const auto requirement = Requirement::parse(text);
    if (!requirement) {
      throw InputError(fmt::format("`{}` is no build requirement", text),
                       "write it like \"setuptools>=64\"");
    }
    return canonical_name(requirement->name) == "torch";
  });
  drop_repeats(requirements);
  return requirements;
}

CellPython::CellPython(const Cell& cell, const Toolchain& toolchain, const WorkFolder& work,
                       bool offline)
    : cell_(cell),
      toolchain_(toolchain),
      offline_(offline),
      environment_(work / "venv"),
      site_(work / "site") {}

void CellPython::provide(const Strings& requirements, bool real_torch) const {
  fs::remove_all(site_);
  fs::remove_all(environment_);
  add_helpers();
  if (!toolchain_.pinned()) return;
  const Tree& interpreter = toolchain_.python->tree;
  const PythonVersion& python = *cell_.python;
  make_environment(environment_, interpreter, python);
  fs::create_symlink(site_, site_packages_of(environment_, python));
  write_file(site_ / "kernmill_cell.pth",
             "import kernmill_cell; kernmill_cell.install_in_own_environment()\n");
  Strings wanted = requirements;
  if (cell_.needs.torch && !real_torch) add_stand_in_torch();
  if (cell_.needs.torch && real_torch && !borrow_active_torch())
    wanted.push_back("torch==" + cell_.needs.torch->str());
  const fs::path installed = installed_requirements(interpreter, python, wanted, offline_);
  link_entries_of(site_packages_of(installed, python), site_);
  link_entries_of(installed / "bin", environment_ / "bin");
}

void CellPython::add_helpers() const {
  for (const char* name : {"kernmill_ahead.py", "kernmill_backend.py", "kernmill_cell.py"})
    write_file(site_ / name, embedded(fmt::format("dropin/{}", name)));
  Value gpus = Value::list();
  for (const Arch& arch : cell_.archs()) gpus.push(arch.number);
  const bool relabelled = toolchain_.pinned() && cell_.needs.torch;
  write_file(site_ / "kernmill_cell.json",
             to_json(Value::table()
                         .set("gpus", gpus)
                         .set("version", relabelled ? torch_version_of(cell_) : "")
                         .set("cuda", version_json(cell_.needs.cuda))
                         .set("cxx11", !cell_.variant.cxx98)));
}

void CellPython::add_stand_in_torch() const {
  const fs::path pinned = toolchain_.framework.tree.dir;
  const fs::path torch = site_ / "torch";
  write_file(torch / "__init__.py", embedded("dropin/stand_in_torch.py"));
  // Copied, since they find the package from their real path.
  fs::copy(pinned / kTorchScripts, torch, fs::copy_options::recursive);
  fs::copy_file(pinned / "version.py", torch / "version.py");
  fs::create_symlink(pinned / "include", torch / "include");
  for (const std::string& name : folder_entries(pinned / "lib")) {
    const std::string soname = fs::path(name).stem();
    if (name.ends_with(".so.txt")) make_stub(toolchain_.gcc, torch / "lib" / soname, soname);
  }
  const std::string version = torch_version_of(cell_);
  write_file(site_ / fmt::format("torch-{}.dist-info", version) / "METADATA",
             fmt::format("Metadata-Version: 2.1\nName: torch\nVersion: {}\n", version));
}

// It saves gigabytes of downloads.
bool CellPython::borrow_active_torch() const {
  const HostFacts active = probe_host(false);
  if (active.python != cell_.python || active.torch != cell_.needs.torch ||
      !active.torch_snapshot.empty() || (cell_.needs.cuda && !active.cuda) ||
      (active.torch_abi == StringAbi::cxx98) != cell_.variant.cxx98)
    return false;
  fs::create_symlink(active.torch_dir, site_ / "torch");
  // For what it imports. The build requirements come first.
  write_file(site_ / "with_torch.pth", active.torch_dir.parent_path().native() + "\n");
  return true;
}

void CellPython::enter(Environment& env) const {
  // Scripts put sources into sets, whose order would differ from cell to cell.
  env["PYTHONHASHSEED"] = "0";
  env["PYTHONUNBUFFERED"] = "1";
  if (cell_.needs.torch) {
    const fs::path torch =
        toolchain_.pinned() ? site_ / "torch" : fs::path(toolchain_.framework.tree.dir);
    prepend_path(env, "CMAKE_PREFIX_PATH", torch / "share/cmake");
    // scikit-build-core would have it found through site-packages, whose path names the Python.
    env["Torch_ROOT"] = torch;
  }
  if (!toolchain_.pinned()) return;
  for (const char* name : {"PYTHONPATH", "PYTHONHOME"}) env.erase(name);
  env["VIRTUAL_ENV"] = environment_;
  prepend_path(env, "PATH", environment_ / "bin");
  prepend_path(env, "PKG_CONFIG_PATH", fs::path(toolchain_.python->tree.dir) / "lib/pkgconfig");
  // Its OpenSSL looks where it was first installed.
  env.emplace("SSL_CERT_FILE", fs::path(toolchain_.python->tree.dir) / "ssl/cacert.pem");
}

Strings CellPython::backend_caller() const {
  return {toolchain_.pinned() ? environment_ / "bin/python" : find_program("python3"),
          site_ / "kernmill_backend.py"};
}

}  // namespace km
