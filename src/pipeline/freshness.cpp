// An artifact records a digest of its sources, and is fresh if the project gives the same one now.
// One without a digest, as from another builder, is judged by its commit, by the package files that
// it holds, and last by the times of the other sources. Publishing asks more: tracked sources, and
// the same readme, nvcc variables and pinned toolchains.
#include "pipeline/freshness.hpp"

#include "base/console.hpp"
#include "base/error.hpp"
#include "base/zip_reader.hpp"
#include "hub/metadata.hpp"
#include "package/build_record.hpp"
#include "pipeline/settings.hpp"
#include "project/checkout.hpp"
#include "project/package_files.hpp"
#include "project/release.hpp"
#include "pypack/pep508.hpp"
#include "pypack/wheel_name.hpp"
#include "toolchain/store.hpp"

namespace km {

// What an artifact says of itself.
struct Freshness::Account {
  fs::path path;
  bool wheel = false;
  bool of_project = false;
  bool by_kernmill = false;
  Lineage lineage;
  std::string commit;
  bool dirty = false;
  Strings toolchains;  // each like "name@seal"
  // Only if it records no sources: its package's digests, by where the project has each file.
  std::map<std::string, std::string> held;
};

Freshness::Freshness(Project project) : project_(std::move(project)), cache_(cache_dir()) {
  if (SourceTree(project_.root).standing(project_.hub ? "build.toml" : "pyproject.toml") ==
      Standing::tracked) {
    commit_ = git(project_.root, {"rev-parse", "--verify", "HEAD"}).value_or("");
  }
}

std::unique_ptr<Freshness> Freshness::of(const fs::path& root) {
  if (root.empty()) return nullptr;
  try {
    Project project = load_project(root);
    const auto absent = [](const BinarySpec& target) {
      return std::ranges::all_of(target.groups, [](auto& group) { return group.files.empty(); });
    };
    if (!project.hub && (project.targets.empty() ? package_roots(load_distribution(root)).empty()
                                                 : std::ranges::all_of(project.targets, absent))) {
      return nullptr;
    }
    return std::make_unique<Freshness>(std::move(project));
  } catch (const InputError&) {
    return nullptr;
  }
}

const Distribution& Freshness::distribution() {
  return distribution_ ? *distribution_ : distribution_.emplace(load_distribution(project_.root));
}

const Sources& Freshness::sources(bool wheel) {
  if (!sources_.contains(wheel)) {
    sources_[wheel] = wheel ? wheel_sources(project_, distribution(), cache_.digests())
                            : variant_sources(project_, cache_.digests());
  }
  return sources_.at(wheel);
}

Freshness::Account Freshness::variant_account(const fs::path& dir) const {
  const fs::path file = dir / "metadata.json";
  const Value metadata = read_json(file);
  const Value provenance = metadata.find("provenance");
  Account account{
      .path = file,
      .of_project = project_.hub && metadata.find("name").string_or("") == project_.name,
      .by_kernmill = static_cast<bool>(provenance.find("kernmill")),
      .lineage = Lineage::of_variant(metadata),
      .commit = provenance.find("kernel").find("commit").string_or(""),
      .dirty = provenance.find("kernel").find("dirty").boolean_or(false),
      .toolchains = provenance.find("kernmill").find("toolchains").strings()};
  if (!account.lineage.sources.empty()) return account;
  for (const std::string& name :
       list_files(dir, [](auto& inner) { return !fs::is_symlink(inner); })) {
    if (needs_digest(name) && name != "_ops.py")
      account.held[fmt::format("{}/{}", project_.python_dir(), name)] = sha256_file(dir / name);
  }
  return account;
}

Freshness::Account Freshness::wheel_account(const fs::path& wheel) {
  const ZipReader zip(wheel);
  const auto found = BuildRecord::of(zip);
  const auto name = WheelName::parse(wheel.filename().native());
  if (!found || !name) return {};
  const BuildRecord& record = *found;
  Account account{.path = wheel,
                  .wheel = true,
                  .of_project = canonical_name(name->name) == canonical_name(distribution().name),
                  .by_kernmill = true,
                  .lineage = record.lineage,
                  .commit = record.commit,
                  .dirty = record.dirty};
  for (const auto& [toolchain, pin] : record.toolchains) account.toolchains.push_back(toolchain);
  // A hook may have changed any of them.
  if (!account.lineage.sources.empty() || !project_.wheel.before_pack.empty()) return account;
  std::map<std::string, std::string> origins;
  for (const PackageFile& file : package_files(distribution())) origins[file.path] = file.origin;
  const Strings roots = package_roots(distribution());
  const std::string version_file = version_file_path(distribution()).value_or("");
  for (const ZipMember& file : zip.members()) {
    if (file.name == version_file || (project_.hub && file.name == project_.module() + "/_ops.py"))
      continue;
    const std::string place =
        origins.contains(file.name) ? origins[file.name] : place_in_packages(roots, file.name);
    if (place.empty()) continue;
    Sha256 hash;
    zip.read(file, [&](std::string_view piece) { hash.update(piece); });
    account.held[place] = hash.finish();
  }
  return account;
}

Freshness::Account Freshness::account_of(const fs::path& artifact) {
  return is_dir(artifact) ? variant_account(artifact) : wheel_account(artifact);
}

bool Freshness::is_of_other_commit(const Account& account) const {
  return !account.commit.starts_with(commit_) && !commit_.starts_with(account.commit);
}

// With no digest, only its package can be compared. The commit, or else the time, must vouch for
// what is compiled.
std::string Freshness::guess_staleness(const Account& account) {
  if (is_of_other_commit(account)) {
    return fmt::format("is built from commit {}, and the sources are at {}",
                       account.commit.substr(0, 8), commit_.substr(0, 8));
  }
  const SourceFiles& files = sources(account.wheel).files();
  for (const auto& [path, digest] : account.held) {
    const fs::path file = project_.root / path;
    if (files.contains(path) ? cache_.digests().of(file) != digest
        : is_file(file)      ? !is_binary(file)
                             : account.by_kernmill && path.ends_with(".py")) {
      return fmt::format("is built from other sources: {} differs", path);
    }
  }
  if (!account.by_kernmill) return {};
  const bool vouched =
      !commit_.empty() && !account.commit.empty() && !account.dirty &&
      git(project_.root, {"status", "--porcelain", "-uno", "--", ".", ":!kernmill.lock"}) == "";
  for (const auto& [path, file] : files) {
    if (account.held.contains(path) || (vouched && file.standing == Standing::tracked)) continue;
    if (fs::last_write_time(project_.root / path) > fs::last_write_time(account.path))
      return fmt::format("is older than the sources: {} has changed", path);
  }
  return {};
}

std::string Freshness::staleness(const Account& account) {
  if (!account.of_project) return {};
  const Lineage& lineage = account.lineage;
  if (lineage.sources.empty()) return guess_staleness(account);
  const Sources& now = sources(account.wheel);
  if (now.machine_differs(lineage.machine))
    return "is built with other headers or libraries than the project's absolute paths lead to now";
  if (lineage.sources == now.digest(lineage.made)) return {};
  return is_hex(lineage.sources) ? "is built from other sources than the project has now"
                                 : "is built from sources that changed during the build";
}

std::string Freshness::staleness(const fs::path& artifact) {
  return staleness(account_of(artifact));
}

bool Freshness::is_current(const fs::path& artifact) {
  const Account account = account_of(artifact);
  return account.of_project && staleness(account).empty();
}

void Freshness::require_fit_to_publish(const fs::path& artifact) {
  const Account account = account_of(artifact);
  if (!account.of_project) return;
  require_tracked(sources(account.wheel).files(), account.lineage.made);
  std::string fault = staleness(account);
  if (fault.empty() && !account.lineage.description.empty()) {
    if (!description_) description_ = description_sources(distribution(), cache_.digests());
    require_tracked(description_->files());
    if (description_->digest() != account.lineage.description)
      fault = "has another readme or licence than the sources";
  }
  if (fault.empty() &&
      !is_one_of(account.lineage.nvcc_variables, {"", user_flags_digest(true, false)}))
    fault =
        "is built with --debug, or with other CXXFLAGS, NVCC_APPEND_FLAGS or the like than are set "
        "now";
  for (const auto& [name, pin] : read_lock(project_.root / "kernmill.lock")) {
    for (const std::string& used : account.toolchains) {
      if (fault.empty() && used.starts_with(name + "@") && !used.ends_with(seal_of(pin)))
        fault = fmt::format("is built with another {} than kernmill.lock pins", name);
    }
  }
  if (fault.empty()) return;
  throw Error(fmt::format("{} is stale: it {}", display_path(artifact), fault),
              "build it again, or remove it; `kernmill publish --build` does what is needed");
}

void require_tracked(const SourceFiles& files, const Strings& made) {
  const std::set<std::string> excused(made.begin(), made.end());
  Strings paths = untracked_among(files);
  std::erase_if(paths,
                [&](auto& path) { return files.at(path).spelled || excused.contains(path); });
  if (paths.empty()) return;
  throw Error("the release would have untracked files: " + some_of(paths),
              "`git add` those that belong to it; remove the others or list them in .gitignore, "
              "and build again");
}

void require_release_build(const fs::path& artifact, const Lineage& lineage, bool partial) {
  if (lineage.debug) {
    throw Error(display_path(artifact) + " is built with --debug", "build it again without that");
  }
  if (lineage.lacks.empty()) return;
  const std::string message =
      fmt::format("{} is built without {}", display_path(artifact), join(lineage.lacks, ", "));
  if (partial) return console::warning(message);
  throw Error(message,
              "build it again with no --targets, --archs, --local or TORCH_CUDA_ARCH_LIST; or "
              "run `kernmill publish` on the project with those flags, or with --partial");
}

}  // namespace km
