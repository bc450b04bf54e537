#include "toolchain/python_packages.hpp"

#include "base/hash.hpp"
#include "base/process.hpp"
#include "pypack/pep508.hpp"
#include "toolchain/clients.hpp"

namespace km {
namespace {

// The first package whose version or file is not as pinned. Null if there is none.
const Package* first_unlike(const Pin& got, const Pin& locked) {
  for (const Package& package : got.packages) {
    for (const Package& pinned : locked.packages) {
      if (pinned.name != package.name) continue;
      const bool one_file = pinned.build == package.build || pinned.build.ends_with("-any");
      if (pinned.version != package.version || (one_file && pinned.sha256 != package.sha256))
        return &package;
    }
  }
  return nullptr;
}

Pin joined(Pin pin, const Pin* locked) {
  if (locked != nullptr) append_new(pin.packages, locked->packages);
  std::ranges::sort(pin.packages, {},
                    [](const Package& one) { return one.name + " " + one.build; });
  return pin;
}

// With no pin, the one that was installed last.
std::optional<PythonPackages> find_packages(const fs::path& home, const Pin* locked) {
  std::optional<PythonPackages> found;
  for (const std::string& folder : folder_entries(home)) {
    const Lock lock = read_lock(home / folder / "kernmill.lock");
    if (lock.empty() || (locked != nullptr && first_unlike(lock.begin()->second, *locked)))
      continue;
    if (!found || fs::last_write_time(found->dir) < fs::last_write_time(home / folder))
      found = {home / folder, joined(lock.begin()->second, locked)};
  }
  return found;
}

Pin download_packages(const fs::path& python, const std::string& name, Strings requirements,
                      const Pin* locked, const fs::path& work) {
  if (locked != nullptr) {
    std::string versions;
    for (const Package& one : locked->packages)
      versions += fmt::format("{}=={}\n", one.name, one.version);
    write_file(work / "versions.txt", versions);
    append(requirements, {"--constraint", work / "versions.txt"});
  }
  make_dirs(work / "wheels");
  download_wheels(python, requirements, work / "wheels", work, name);
  Pin pin{"pypi"};
  for (const std::string& file : list_files(work / "wheels")) {
    Package& package = pin.packages.emplace_back(package_of_wheel(work / "wheels" / file));
    package.name = canonical_name(package.name);
  }
  if (const Package* other = locked != nullptr ? first_unlike(pin, *locked) : nullptr) {
    throw PinMismatch(fmt::format("{} {} of {} is not the file that is pinned", other->name,
                                  other->version, name),
                      "check your mirror; if the change is expected, run `kernmill lock --update`");
  }
  return pin;
}

}  // namespace

PythonPackages ensure_python_packages(const Store& store, const std::string& name,
                                      const Strings& requirements, const Pin* locked) {
  const Strings python = split(
      output_of({"python3", "-c", "import sys; print(sys.executable, sys.hexversion, sep='\\n')"})
          .value_or(""),
      "\n");
  if (python.size() != 2)
    throw InputError(name + " needs a python3 on PATH", "install one, or activate one");
  const fs::path all = store.home() / ".packages";
  const fs::path home = all / sha256_parts({python[1], join(requirements, "\n")}).substr(0, 16);
  if (store.options().update) {
    locked = nullptr;
  } else if (const auto found = find_packages(home, locked)) {
    return *found;
  }
  if (store.options().offline) {
    throw Error(fmt::format("{} is not installed, and --offline forbids fetching it", name),
                "run `kernmill toolchain install` with the same flags where there is a network");
  }
  const ScratchDir work(all);
  const Pin pin = download_packages(python[0], name, requirements, locked, work.path());
  // Markers may leave this Python nothing to install.
  if (pin.packages.empty()) return {{}, joined(pin, locked)};
  Strings args{"--no-index", "--no-deps", "--target", work.path() / "packages"};
  for (const std::string& file : list_files(work.path() / "wheels"))
    args.push_back(work.path() / "wheels" / file);
  install_wheels(python[0], args, "", work.path(), name);
  write_file(work.path() / "packages/kernmill.lock", format_lock({{name, pin}}));
  const fs::path dir = home / seal_of(pin).substr(0, 12);
  make_dirs(home);
  const FolderLock lock(home);
  if (!is_dir(dir)) swap_in(work.path() / "packages", dir);
  return {dir, joined(pin, locked)};
}

}  // namespace km
