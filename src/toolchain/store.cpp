#include "toolchain/store.hpp"

#include "base/archive.hpp"
#include "base/console.hpp"
#include "base/error.hpp"
#include "base/hash.hpp"
#include "base/http.hpp"
#include "base/machine.hpp"
#include "toolchain/clients.hpp"

namespace km {
namespace {

constexpr const char* kPinFile = "kernmill.lock";
// Raise it when a recipe lays the same packages out differently.
constexpr const char* kLayout = "2";

void verify(const std::string& toolchain, const Package& got, const Package* pinned) {
  if (got.sha256.size() != 64) {
    throw Error(fmt::format("the registry gives no SHA-256 for {} {}", got.name, got.version),
                "use a mirror whose index has hashes");
  }
  if (pinned == nullptr || got.sha256 == pinned->sha256) return;
  throw PinMismatch(
      fmt::format("{} {} of {} is not the file that is pinned\n  pinned:  {}\n  fetched: {}",
                  got.name, got.version, toolchain, pinned->sha256, got.sha256),
      "check your mirror; if the change is expected, run `kernmill lock --update`");
}

bool is_apart(const Recipe& recipe, const Package& package) {
  return std::ranges::any_of(
      recipe.apart, [&](const auto& spec) { return spec.starts_with(package.name + "="); });
}

std::vector<Package> solve_conda(const Recipe& recipe, const CondaClient& client) {
  std::vector<Package> packages = client.solve(recipe.specs);
  std::erase_if(packages, [&](const Package& package) { return !recipe.wanted(package.name); });
  if (recipe.apart.empty()) return packages;
  for (const Package& package : client.solve(recipe.apart)) {
    if (is_apart(recipe, package)) packages.push_back(package);
  }
  return packages;
}

std::vector<Package> install_conda(const Recipe& recipe, const Pin* pin, const CondaClient& client,
                                   const fs::path& dir) {
  std::vector<Package> packages = pin != nullptr ? pin->packages : solve_conda(recipe, client);
  // A client installs only packages that agree on their dependencies.
  const auto apart =
      std::ranges::stable_partition(packages, [&](auto& p) { return !is_apart(recipe, p); });
  std::vector<Package> installed = client.install({packages.begin(), apart.begin()}, dir);
  if (!apart.empty()) {
    const fs::path other = dir.native() + "-apart";
    append(installed, client.install({apart.begin(), apart.end()}, other));
    using enum fs::copy_options;
    fs::copy(other, dir, recursive | copy_symlinks | skip_existing);
  }
  for (size_t i = 0; i < installed.size(); ++i) {
    verify(recipe.name, installed[i], pin != nullptr ? &packages[i] : nullptr);
  }
  if (pin != nullptr) return pin->packages;
  std::ranges::sort(installed, {}, &Package::name);
  return installed;
}

Package install_file(const Recipe& recipe, const Package* pinned, const fs::path& work,
                     const fs::path& dir) {
  fs::path file = work / "archive";
  Package package{recipe.name, recipe.specs.back(), "source"};
  if (recipe.source == "pypi") {
    file = pinned != nullptr ? download_wheel(pinned->name + "==" + pinned->version, recipe.cpu,
                                              pinned->build, work, recipe.name)
                             : download_wheel(recipe.specs[0], recipe.cpu, "", work, recipe.name);
    package = package_of_wheel(file);
  } else {
    download(recipe.specs[0], file);
    package.sha256 = sha256_file(file);
  }
  verify(recipe.name, package, pinned);
  console::status({"unpacking " + recipe.name});
  unpack(file, dir, recipe.place);
  console::status({});
  fs::remove(file);
  if (!is_dir(dir)) throw Error(fmt::format("the download of {} holds no headers", recipe.name));
  return package;
}

std::vector<Package> install_files(const Recipe& recipe, const Pin* pin, const fs::path& work,
                                   const fs::path& dir) {
  const size_t count = std::max<size_t>(recipe.parts.size(), 1);
  if (pin != nullptr && pin->packages.size() != count) {
    throw InputError(
        fmt::format("kernmill.lock has other parts of {} than the version table", recipe.name),
        "run `kernmill lock --update`");
  }
  std::vector<Package> packages;
  for (size_t i = 0; i < count; ++i) {
    Recipe part = recipe;
    if (!recipe.parts.empty()) {
      part.name = recipe.parts[i];
      part.specs = {recipe.specs[2 * i], recipe.specs[2 * i + 1]};
    }
    packages.push_back(install_file(part, pin != nullptr ? &pin->packages[i] : nullptr, work, dir));
  }
  return packages;
}

std::optional<Installed> read_pin(const fs::path& file) {
  try {
    const Lock lock = read_lock(file);
    if (lock.size() == 1) return Installed{{lock.begin()->first}, lock.begin()->second};
  } catch (const InputError&) {
    // Our own note, not the user's file: a damaged one is as good as none.
  }
  return std::nullopt;
}

}  // namespace

fs::path toolchain_home() { return storage_dir("KERNMILL_HOME", "toolchains"); }

const fs::path& Store::work() {
  if (!work_) work_.emplace(home_);
  return work_->path();
}

std::string seal_of(const Pin& pin) {
  Strings parts{kLayout};
  for (const Package& package : pin.packages) parts.push_back(package.sha256);
  return sha256_parts(parts);
}

Installed Store::locate(const std::string& name, const Pin& pin) const {
  const std::string seal = seal_of(pin);
  return {{name, home_ / fmt::format("{}-{}", name, seal.substr(0, 12)), seal}, pin};
}

Installed Store::ensure(const Recipe& recipe, const Pin* locked) {
  const fs::path note =
      home_ / ".resolved" / (recipe.name + "-" + sha256_parts(recipe.specs).substr(0, 12));
  const bool binding = locked != nullptr && !options_.update;
  const auto find_installed = [&]() -> std::optional<Installed> {
    std::optional<Installed> wanted;
    if (binding) {
      wanted = locate(recipe.name, *locked);
    } else if (resolved_.contains(note)) {
      wanted = locate(recipe.name, resolved_[note]);
    } else if (const auto earlier = options_.update ? std::nullopt : read_pin(note)) {
      wanted = locate(recipe.name, earlier->pin);
    }
    const fs::path dir = wanted ? wanted->tree.dir : "";
    return wanted && is_file(dir / kPinFile) && is_dir(dir / recipe.extra) ? wanted : std::nullopt;
  };
  if (auto installed = find_installed()) return *installed;
  if (options_.offline) {
    throw Error(fmt::format("{} is not installed, and --offline forbids fetching it", recipe.name),
                "run `kernmill toolchain install` with the same flags where there is a network");
  }
  const NamedLock lock(home_ / ".locks", recipe.name, [&] {
    console::print(fmt::format("waiting for another kernmill to fetch {}", recipe.name));
  });
  if (auto installed = find_installed()) return *installed;
  // What was installed here once is only a preference; the registry may have dropped it.
  Installed installed = install(recipe, binding ? locked : nullptr);
  if (!binding || !read_pin(note)) write_file(note, format_lock({{recipe.name, installed.pin}}));
  if (!binding) resolved_[note] = installed.pin;
  return installed;
}

Installed Store::install(const Recipe& recipe, const Pin* pin) {
  if (pin != nullptr && pin->source != recipe.source) {
    throw InputError(fmt::format("kernmill.lock has {} from {}, but the version table says {}",
                                 recipe.name, pin->source, recipe.source),
                     "run `kernmill lock --update`");
  }
  console::print("fetching " + recipe.name);
  const fs::path dir = work() / random_name();
  const Pin made{recipe.source,
                 recipe.source == "conda"
                     ? install_conda(recipe, pin, CondaClient(work(), home_, recipe.name), dir)
                     : install_files(recipe, pin, work(), dir)};
  if (recipe.finish) recipe.finish(dir);
  write_file(dir / kPinFile, format_lock({{recipe.name, made}}));
  Installed installed = locate(recipe.name, made);
  // An update that finds the same packages must not pull them from under a running build.
  if (!is_file(fs::path(installed.tree.dir) / kPinFile)) swap_in(dir, installed.tree.dir);
  if (const fs::path extra = fs::path(installed.tree.dir) / recipe.extra; !is_dir(extra))
    swap_in(dir / recipe.extra, extra);
  console::print(
      fmt::format("fetched {} ({})", recipe.name, format_size(tree_size(installed.tree.dir))));
  return installed;
}

std::vector<Installed> Store::list() const {
  std::vector<Installed> all;
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator(home_, ignored)) {
    if (!is_file(entry.path() / kPinFile)) continue;
    const auto found = read_pin(entry.path() / kPinFile);
    // A project's folder has a lock file too, but not the name that goes with it.
    if (found && locate(found->tree.name, found->pin).tree.dir == entry.path()) {
      all.push_back(locate(found->tree.name, found->pin));
    }
  }
  std::ranges::sort(all, {}, [](const Installed& installed) { return installed.tree.dir; });
  return all;
}

void Store::remove(const Installed& installed) {
  // Moved first, so that no half-deleted folder looks whole.
  fs::rename(installed.tree.dir, work() / random_name());
}

}  // namespace km
