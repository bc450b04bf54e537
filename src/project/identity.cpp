#include "project/identity.hpp"

#include <set>

#include "base/console.hpp"
#include "base/error.hpp"
#include "project/checkout.hpp"

namespace km {
namespace {

std::set<std::string> listed_sources(const Project& project) {
  std::set<std::string> files{"build.toml"};
  files.insert(project.binding.src.begin(), project.binding.src.end());
  for (const SourceTable& table : project.kernels) files.insert(table.src.begin(), table.src.end());
  for (const std::string& file : python_files(project, false)) {
    // An editable install leaves ours there.
    if (file != "_ops.py") files.insert(fmt::format("{}/{}", project.python_dir(), file));
  }
  std::erase_if(files, [&](const std::string& file) { return !is_file(project.root / file); });
  return files;
}

// A compiler also sees files that the manifest does not list.
std::set<std::string> includable_files(const Project& project) {
  std::set<std::string> files;
  for (const std::string& file : list_files(project.root, may_hold_sources)) {
    if (is_source(file) || is_header(file)) files.insert(file);
  }
  return files;
}

std::string content_digest(const Project& project, std::set<std::string> files,
                           FileDigests& digests) {
  files.merge(includable_files(project));
  Strings parts;
  for (const std::string& file : files) append(parts, {file, digests.of(project.root / file)});
  return sha256_parts(parts);
}

std::set<std::string> git_set(const Project& project, const Strings& flags) {
  const Strings files = git_files(project.root, flags);
  return {files.begin(), files.end()};
}

bool has_untracked_code(const Project& project) {
  const auto untracked = git_set(project, {"--others", "--exclude-standard"});
  return !untracked.empty() &&
         std::ranges::any_of(includable_files(project),
                             [&](const auto& file) { return untracked.contains(file); });
}

// The id is still right, since it then follows the sources' content.
void warn_of_unreadable_repository(const fs::path& root) {
  try {
    is_checkout(root);
  } catch (const Error& error) {
    console::warning(fmt::format("no commit is recorded: {}", error.what()));
  }
}

}  // namespace

Identity identify(const Project& project, const Strings& overrides, FileDigests& digests) {
  const std::set<std::string> sources = listed_sources(project);
  const std::set<std::string> tracked = git_set(project, {"--recurse-submodules"});
  Identity identity;
  if (tracked.empty()) warn_of_unreadable_repository(project.root);
  // A project may lie, untracked, inside some other repository.
  if (tracked.contains("build.toml")) {
    identity.commit = git(project.root, {"rev-parse", "--verify", "HEAD"}).value_or("");
  }
  if (identity.commit.empty()) {
    identity.unique = content_digest(project, sources, digests).substr(0, 10);
  } else {
    // A new pin in the lock file is written by the build itself, and changes no source.
    const auto changes = git(project.root, {"status", "--porcelain", "--untracked-files=no", "--",
                                            ".", ":!kernmill.lock"});
    identity.dirty =
        changes != "" || !std::ranges::includes(tracked, sources) || has_untracked_code(project);
    identity.unique = identity.commit.substr(0, 7);
    if (identity.dirty) {
      identity.unique += "_dirty_" + content_digest(project, sources, digests).substr(0, 7);
    }
  }
  if (!overrides.empty()) identity.unique += "_" + sha256_parts(overrides).substr(0, 5);
  return identity;
}

}  // namespace km
