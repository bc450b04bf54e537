#include "package/wheel_contents.hpp"

#include <unistd.h>

#include "base/command_log.hpp"
#include "base/console.hpp"
#include "base/error.hpp"
#include "base/glob.hpp"
#include "base/hash.hpp"
#include "base/url.hpp"
#include "formats/tokens.hpp"
#include "project/package_files.hpp"
#include "project/source_tree.hpp"

namespace km {
namespace {

// The system says "not found" to all of these.
void check_hook_program(const fs::path& program) {
  const auto refuse = [&](const char* problem, const char* hint) {
    throw Error(fmt::format("the hook {} {}", display_path(program), problem), hint);
  };
  if (!is_file(program)) refuse("does not exist", "give its path from pyproject.toml");
  if (access(program.c_str(), X_OK) != 0)
    refuse("is not executable", "run `chmod +x` on it, or name its interpreter first");
  const MappedFile content(program);
  const std::string_view text = content.bytes();
  if (text.starts_with("#!") && text.substr(0, text.find('\n')).ends_with('\r'))
    refuse("has Windows line ends", "save it with LF line ends");
}

void run_hook(const Hook& hook, const fs::path& root, const fs::path& stage) {
  Environment env = hook.env;
  env["KERNMILL_WHEEL_DIR"] = stage;
  env.merge(without_tokens(current_environment(), root));
  Strings argv = hook.argv;
  if (has(argv[0], "/")) {
    argv[0] = root / argv[0];
    check_hook_program(argv[0]);
  }
  log_command("+", argv);
  const Exit exit = run({.argv = argv, .env = env, .cwd = root});
  if (!trim(exit.output).empty()) console::print(trim(exit.output));
  if (!exit.ok()) {
    throw Error(fmt::format("the hook `{}` ended with status {}",
                            hide_secrets(join(hook.argv, " ")), exit.status),
                "correct it, or `before-pack` in [tool.kernmill.wheel]");
  }
}

// Copies, so that a hook cannot change a source by mistake. Returns their digests.
std::map<std::string, std::string> stage_tree(const Distribution& distribution,
                                              const fs::path& stage) {
  std::map<std::string, std::string> copies;
  for (const PackageFile& file : package_files(distribution, {.before_hook = true})) {
    const fs::path copy = stage / file.path;
    if (fs::exists(copy)) continue;
    make_dirs(copy.parent_path());
    fs::copy_file(file.source, copy);
    fs::permissions(copy, fs::perms::owner_write, fs::perm_options::add);
    copies[file.path] = sha256_file(copy);
  }
  return copies;
}

// Finds the files of the packages that a hook makes. To write to a file is not to make it, as a
// formatter shows, so one that git does not track must be new, or else as a hook last left it. The
// project keeps a list of those.
class HookWatch {
 public:
  explicit HookWatch(const Distribution& distribution)
      : distribution_(distribution), list_(distribution.root / ".kernmill-hook/made") {
    const Strings marks = split(read_text_if_any(list_), "\n");
    listed_ = {marks.begin(), marks.end()};
    for (const PackageFile& file : files(false)) shipping_.insert(file.origin);
    for (const PackageFile& file : files(true)) {
      before_[file.origin] = stamp_of(file);
      if (is_private(file) && (listed_.empty() || !listed_.contains(mark_of(file))))
        users_.insert(file.origin);
    }
  }

  // Adds to `made`. Returns the ignored files of the user's that the hook has written to.
  Strings finish(std::set<std::string>& made) const {
    std::set<std::string> marks;
    Strings doubtful;
    for (const PackageFile& file : files(true)) {
      const std::string& path = file.origin;
      const bool written = !before_.contains(path) || before_.at(path) != stamp_of(file);
      const bool hooks_own = is_private(file) && !users_.contains(path);
      if (hooks_own) marks.insert(mark_of(file));
      // A hook such as `make` leaves alone what it made before.
      if (!written && !hooks_own) continue;
      if (!users_.contains(path) ||
          (file.state.standing == Standing::ignored && shipping_.contains(path))) {
        made.insert(path);
      } else if (!shipping_.contains(path)) {
        doubtful.push_back(path);
      }
    }
    if (marks != listed_) {
      write_file(list_.parent_path() / ".gitignore", "*\n");
      write_file(list_, join({marks.begin(), marks.end()}, "\n"));
    }
    return doubtful;
  }

 private:
  std::vector<PackageFile> files(bool ignored_too) const {
    return package_files(distribution_, {.before_hook = true, .ignored_too = ignored_too});
  }

  static bool is_private(const PackageFile& file) {
    return file.state.standing >= Standing::untracked;
  }

  static std::string mark_of(const PackageFile& file) {
    return sha256_parts({file.origin, sha256_file(file.source)});
  }

  // A hook that only touches a tracked file has not made it.
  static std::string stamp_of(const PackageFile& file) {
    return file.state.standing == Standing::tracked
               ? sha256_file(file.source)
               : std::to_string(fs::last_write_time(file.source).time_since_epoch().count());
  }

  const Distribution& distribution_;
  const fs::path list_;
  std::set<std::string> listed_;
  std::set<std::string> shipping_;  // even with no hook
  std::set<std::string> users_;     // that git does not track, and no hook has made
  std::map<std::string, std::string> before_;
};

void run_watched(const Hook& hook, const Distribution& distribution, const fs::path& stage,
                 std::set<std::string>& made) {
  const HookWatch watch(distribution);
  try {
    run_hook(hook, distribution.root, stage);
  } catch (const Error&) {
    // What it has made so far is not the user's in the next run.
    watch.finish(made);
    throw;
  }
  // To ship one may leak it, and to leave it out may break the wheel.
  if (const Strings doubtful = watch.finish(made); !doubtful.empty()) {
    throw Error("the hook wrote to ignored files that were there before it: " + some_of(doubtful),
                "delete those that it generates, or list each under `include` or `exclude` in "
                "[tool.kernmill.package]");
  }
}

}  // namespace

std::vector<WheelEntry> WheelContents::entries() const {
  std::vector<WheelEntry> all;
  for (const auto* part : {&built, &from_tree}) {
    for (const auto& [path, entry] : *part) all.push_back(entry);
  }
  return all;
}

Strings WheelContents::native_files() const {
  Strings paths;
  for (const WheelEntry& entry : entries()) {
    if (is_binary(entry.source)) paths.push_back(entry.name);
  }
  return paths;
}

WheelContents gather_contents(const Distribution& distribution, const fs::path& stage,
                              const Hook& hook, std::set<std::string>& made) {
  std::map<std::string, std::string> copies;
  if (!hook.argv.empty()) {
    copies = stage_tree(distribution, stage);
    run_watched(hook, distribution, stage, made);
  }
  WheelContents contents;
  // A hook that imports the staged package leaves bytecode.
  for (const std::string& path :
       list_files(stage, [](const fs::path& dir) { return dir.filename() != "__pycache__"; })) {
    const fs::path file = stage / path;
    if (const auto copy = copies.find(path);
        copy != copies.end() && copy->second == sha256_file(file))
      continue;
    contents.built[path] = {.name = path, .source = file, .executable = is_program(file)};
  }
  for (const PackageFile& file : package_files(distribution, {.made = made})) {
    if (const auto built = contents.built.find(file.path); built != contents.built.end()) {
      built->second.executable |= file.executable;
    } else if (!copies.contains(file.path) || is_file(stage / file.path)) {
      contents.from_tree[file.path] = {
          .name = file.path, .source = file.source, .executable = file.executable};
    }
  }
  return contents;
}

void check_native_files(const Strings& files, const Strings& patterns, const Strings& required) {
  std::string faults;
  for (const std::string& pattern : required) {
    if (std::ranges::none_of(files, [&](const auto& file) { return glob_matches(pattern, file); }))
      faults += "\n  missing:    " + pattern;
  }
  for (const std::string& file : files) {
    if (std::ranges::none_of(patterns, [&](const auto& one) { return glob_matches(one, file); }))
      faults += "\n  not listed: " + file;
  }
  if (!faults.empty()) {
    throw Error("its native files are not those of `native-files`" + faults,
                "correct the targets, or that list in [tool.kernmill.wheel]");
  }
}

}  // namespace km
