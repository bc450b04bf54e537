#include "project/checkout.hpp"

#include "base/error.hpp"
#include "base/process.hpp"

namespace km {
namespace {

Strings git_command(const fs::path& dir, const Strings& args) {
  Strings argv{"git", "--no-optional-locks", "-C", dir};
  append(argv, args);
  return argv;
}

bool lies_in_repository(fs::path dir) {
  for (; dir.has_relative_path(); dir = dir.parent_path()) {
    if (is_file(dir / ".git") || is_file(dir / ".git/HEAD")) return true;
  }
  return false;
}

}  // namespace

std::optional<std::string> git(const fs::path& dir, const Strings& args) {
  return output_of(git_command(dir, args));
}

Strings git_files(const fs::path& dir, const Strings& flags) {
  Strings args{"ls-files", "-z"};
  append(args, flags);
  return split(git(dir, args).value_or(""), std::string_view("\0", 1));
}

bool is_checkout(const fs::path& root) {
  if (is_sdist(root) || !lies_in_repository(root)) return false;
  std::string complaint;
  const Exit listing = run({.argv = git_command(root, {"ls-files", "pyproject.toml", "build.toml"}),
                            .on_stderr = [&](std::string_view text) { complaint += text; }});
  if (!listing.ok()) {
    throw InputError(fmt::format("cannot read the git repository around {}:\n{}", root.string(),
                                 trim(complaint + listing.output)),
                     "install git, or mend what it reports");
  }
  return !listing.output.empty();
}

}  // namespace km
