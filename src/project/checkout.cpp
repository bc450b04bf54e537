#include "project/checkout.hpp"

#include "base/error.hpp"
#include "base/process.hpp"

namespace km {
namespace {

// A git hook's variables would turn every question to the repository that runs it.
Command git_command(const fs::path& dir, const Strings& args, Sink on_stderr = [](auto) {}) {
  Command command{.argv = {"git", "--no-optional-locks", "-C", dir},
                  .env = current_environment(),
                  .on_stderr = std::move(on_stderr)};
  append(command.argv, args);
  for (const char* name : {"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE"}) command.env->erase(name);
  return command;
}

}  // namespace

std::optional<std::string> git(const fs::path& dir, const Strings& args) {
  const Exit exit = run(git_command(dir, args));
  return exit.ok() ? std::optional(std::string(trim(exit.output))) : std::nullopt;
}

Strings git_records(const fs::path& dir, const Strings& args) {
  const Exit exit = run(git_command(dir, args));
  return exit.ok() ? split(exit.output, std::string_view("\0", 1)) : Strings{};
}

bool is_repository(const fs::path& dir) {
  return is_file(dir / ".git") || is_file(dir / ".git/HEAD");
}

std::optional<fs::path> repository_around(fs::path dir) {
  for (; dir.has_relative_path(); dir = dir.parent_path()) {
    if (is_repository(dir)) return dir;
  }
  return std::nullopt;
}

std::vector<fs::path> superprojects(const fs::path& dir) {
  const fs::path outer = git(dir, {"rev-parse", "--show-superproject-working-tree"}).value_or("");
  if (outer.empty()) return {};
  std::vector<fs::path> all{outer};
  append(all, superprojects(outer));
  return all;
}

bool is_checkout(const fs::path& root) {
  if (is_sdist(root) || !repository_around(root)) return false;
  std::string complaint;
  const Exit listing = run(git_command(root, {"ls-files", "pyproject.toml", "build.toml"},
                                       [&](std::string_view text) { complaint += text; }));
  if (!listing.ok()) {
    throw InputError(fmt::format("cannot read the git repository around {}:\n{}", root.string(),
                                 trim(complaint + listing.output)),
                     "install git, or mend what it reports");
  }
  return !listing.output.empty();
}

}  // namespace km
