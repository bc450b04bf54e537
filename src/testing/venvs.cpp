#include "testing/venvs.hpp"

#include "base/console.hpp"
#include "base/error.hpp"
#include "base/hash.hpp"
#include "base/locks.hpp"
#include "base/url.hpp"
#include "toolchain/clients.hpp"
#include "toolchain/store.hpp"

namespace km {
namespace {

constexpr const char* kNote = "kernmill-env.json";

Venv read_venv(const std::string& name) {
  Venv venv{name, venv_home() / name};
  const auto text = try_read_file(venv.dir / kNote);
  try {
    if (text) venv.requirements = parse_json(*text, kNote).find("requirements").strings();
  } catch (const Error&) {
    // Our own note, not the user's file: a damaged one is as good as none.
  }
  venv.whole = !venv.requirements.empty();
  return venv;
}

// For example "py3.12-torch2.13-0123456789ab".
std::string name_of(const Python& base, const PackageList& packages) {
  std::string name = "py" + base.machine.python->str();
  if (!packages.torch.empty()) name += "-torch";
  if (const size_t at = packages.torch.rfind("=="); at != std::string::npos) {
    const std::string pin = packages.torch.substr(at + 2);
    name += replace_all(pin.substr(0, pin.find(',')), ".*", "");
  }
  Strings parts{base.base, packages.torch, packages.torch_index};
  append(parts, packages.others);
  return name + "-" + sha256_parts(parts).substr(0, 12);
}

NamedLock lock_venv(const std::string& name) {
  return {toolchain_home() / ".locks", name,
          [&] { console::print(fmt::format("waiting for another kernmill to finish {}", name)); }};
}

// pip downloads into the new folder too, so that its growth shows unpacking as well.
void install(const Venv& venv, const Python& base, const PackageList& packages) {
  const Exit exit = run({.argv = {base.executable, "-m", "venv", "--without-pip", venv.dir}});
  if (!exit.ok()) {
    throw Error(fmt::format("cannot make {}\n{}", venv.dir.string(), trim(exit.output)),
                "install Python's venv module, or use `--env active`");
  }
  Strings all = packages.others;
  if (!packages.torch.empty()) all.insert(all.begin(), packages.torch);
  console::print(fmt::format("making {} with {}", venv.name, hide_secrets(join(all, " "))));
  // Alone, so that the default index cannot outbid this one with a later patch.
  if (!packages.torch_index.empty()) {
    install_wheels(venv.python(), {packages.torch}, packages.torch_index, venv.dir, venv.name);
  }
  install_wheels(venv.python(), all, "", venv.dir, venv.name);
  for (std::string& requirement : all) requirement = hide_secrets(requirement);
  write_file(venv.dir / kNote, to_json(Value::table().set("format", 1).set("requirements", all)));
}

}  // namespace

fs::path venv_home() { return toolchain_home() / "envs"; }

std::vector<Venv> list_venvs() {
  Strings names;
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator(venv_home(), ignored)) {
    const std::string name = entry.path().filename();
    if (name.starts_with("py3.") && is_dir(entry.path())) names.push_back(name);
  }
  std::ranges::sort(names);
  std::vector<Venv> venvs;
  for (const std::string& name : names) venvs.push_back(read_venv(name));
  return venvs;
}

Venv ensure_venv(const Python& base, const PackageList& packages) {
  const std::string name = name_of(base, packages);
  const NamedLock lock = lock_venv(name);
  Venv venv = read_venv(name);
  if (venv.whole) return venv;
  fs::remove_all(venv.dir);
  try {
    install(venv, base, packages);
  } catch (...) {
    std::error_code ignored;
    fs::remove_all(venv.dir, ignored);
    throw;
  }
  return read_venv(name);
}

void remove_venv(const Venv& venv) {
  const NamedLock lock = lock_venv(venv.name);
  // First, so that no half-deleted folder looks whole.
  fs::remove(venv.dir / kNote);
  fs::remove_all(venv.dir);
}

}  // namespace km
