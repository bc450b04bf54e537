#include "project/identity.hpp"

#include "base/console.hpp"
#include "base/error.hpp"
#include "project/checkout.hpp"

namespace km {
namespace {

// Whether the commit lacks a source. An ignored header is taken to follow from the commit, as a
// generated one does.
bool has_uncommitted(const Project& project, const SourceFiles& files) {
  const std::string package = project.python_dir() + "/";
  return std::ranges::any_of(files, [&](const auto& entry) {
    const auto& [path, file] = entry;
    return file.standing == Standing::untracked ||
           (file.standing != Standing::tracked && (file.spelled || path.starts_with(package)));
  });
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
  Identity identity;
  identity.sources = variant_sources(project, digests, &identity.package);
  const SourceFiles& files = identity.sources.files();
  warn_of_untracked(files);
  // A project may lie, untracked, inside some other repository.
  if (files.at("build.toml").standing == Standing::tracked) {
    identity.commit = git(project.root, {"rev-parse", "--verify", "HEAD"}).value_or("");
  } else {
    warn_of_unreadable_repository(project.root);
  }
  if (identity.commit.empty()) {
    identity.unique = identity.sources.content_digest().substr(0, 10);
  } else {
    // A new pin in the lock file is written by the build itself, and changes no source.
    const auto changes = git(project.root, {"status", "--porcelain", "--untracked-files=no", "--",
                                            ".", ":!kernmill.lock"});
    identity.dirty =
        changes != "" || has_uncommitted(project, files) || identity.sources.edited_outside();
    identity.unique = identity.commit.substr(0, 7);
    if (identity.dirty)
      identity.unique += "_dirty_" + identity.sources.content_digest().substr(0, 7);
  }
  if (!overrides.empty()) identity.unique += "_" + sha256_parts(overrides).substr(0, 5);
  return identity;
}

}  // namespace km
