#include "dropin/sources.hpp"

#include <chrono>

#include "base/archive.hpp"
#include "base/hash.hpp"
#include "base/utf8.hpp"
#include "dropin/leftovers.hpp"
#include "project/project.hpp"

namespace km {
namespace {

constexpr const char* kProjectFolder = "project";

bool has_archive_ending(const fs::path& path) {
  const std::string name = path.filename();
  return name.ends_with(".tar.gz") || name.ends_with(".tar.xz") || name.ends_with(".tgz") ||
         name.ends_with(".zip");
}

// Python's reader of TOML refuses a byte order mark.
void drop_byte_order_mark(const fs::path& file) {
  const auto bytes = try_read_file(file);
  if (!bytes || decode_text(*bytes) == *bytes) return;
  const auto time = fs::last_write_time(file);
  fs::remove(file);  // it may be a link to the user's
  write_file(file, decode_text(*bytes));
  fs::last_write_time(file, time);
}

Snapshot ready_to_build(Snapshot snapshot) {
  outdate_compiled_files(snapshot.top, snapshot.root());
  for (const char* name : {"pyproject.toml", "setup.cfg"})
    drop_byte_order_mark(snapshot.root() / name);
  return snapshot;
}

// They would differ from run to run. Whatever else lies in such a folder is the project's.
bool is_output(const fs::path& path, const fs::path& project, const fs::path& out) {
  const auto holds_output = [&](const fs::path& dir) {
    return dir == out || dir == project / "dist";
  };
  const auto is_archive = [&](const fs::path& file) {
    return file.extension() == ".whl" ||
           (file.parent_path() != project && file.native().ends_with(".tar.gz"));
  };
  if (holds_output(path.parent_path())) return is_archive(path);
  return holds_output(path) && is_dir(path) &&
         std::ranges::all_of(folder_entries(path),
                             [&](const std::string& name) { return is_archive(path / name); });
}

bool is_ignored(const Tracker& tracker, fs::path path) {
  while (path.has_relative_path() && !tracker.ignored.contains(path)) path = path.parent_path();
  return path.has_relative_path();
}

// Whether it lies in one of them, or on the way there.
bool is_near(const std::vector<fs::path>& places, const fs::path& path) {
  return std::ranges::any_of(
      places, [&](const fs::path& place) { return lies_in(path, place) || lies_in(place, path); });
}

// The project, and all else below `top` that its links lead to, step by step.
std::vector<fs::path> with_link_targets(const fs::path& project, const fs::path& top) {
  std::vector<fs::path> places{project};
  const auto follow = [&](const fs::path& link) {
    std::error_code looping;
    for (fs::path target : {(link.parent_path() / fs::read_symlink(link)).lexically_normal(),
                            fs::weakly_canonical(link, looping)}) {
      if (!target.has_filename()) target = target.parent_path();
      const auto holds = [&](const fs::path& place) { return lies_in(target, place); };
      if (lies_in(target, top) && std::ranges::none_of(places, holds)) places.push_back(target);
    }
  };
  for (size_t i = 0; i < places.size(); ++i) {  // NOLINT(modernize-loop-convert): it grows
    if (fs::is_symlink(places[i])) follow(fs::path(places[i]));
    if (fs::is_symlink(places[i]) || !is_dir(places[i])) continue;
    for (const auto& entry : fs::recursive_directory_iterator(
             places[i], fs::directory_options::skip_permission_denied)) {
      if (entry.is_symlink()) follow(entry.path());
    }
  }
  return places;
}

// Both by their paths from `top`. One that leads outside, or lies behind another, is left out.
void make_inner_links(const fs::path& top, const std::map<fs::path, fs::path>& links) {
  for (const auto& [name, target] : links) {
    const fs::path folder = (top / name).parent_path();
    if (!stays_inside(name) || !stays_inside(target) || fs::weakly_canonical(folder) != folder)
      continue;
    make_dirs(folder);
    if (!fs::exists(fs::symlink_status(top / name)))
      fs::create_symlink((top / target).lexically_relative(folder), top / name);
  }
}

}  // namespace

bool is_source_archive(const fs::path& path) { return is_file(path) && has_archive_ending(path); }

void require_folder_or_sdist(const fs::path& path) {
  if (!fs::exists(path) && has_archive_ending(path))
    throw InputError(fmt::format("there is no file {}", display_path(path)), "check its name");
  if (is_file(path) && has(path.filename().native(), ".tar") && !has_archive_ending(path)) {
    throw InputError(fmt::format("{} is no .tar.gz, .tar.xz or .zip", display_path(path)),
                     "unpack it, and name the folder");
  }
}

std::string name_for_copy(const fs::path& top, const fs::path& root) {
  // As versioneer and setuptools_scm do. No other entry of the work folder has a dash.
  const std::string name = top.filename();
  const bool may_hold_version = is_word_with(name, ".+-") && has(name, "-");
  return may_hold_version && settings_mention(root, "parentdir_prefix") ? name : kProjectFolder;
}

bool lacks_manifest(const fs::path& dir) {
  if (is_file(dir / "build.toml")) return false;
  const bool script = is_file(dir / "setup.py");
  if (!is_file(dir / "pyproject.toml")) return script;
  try {
    load_project(dir);
    return false;
  } catch (const NoProject&) {
    return script || read_toml(dir / "pyproject.toml").find("build-system");
  }
}

std::string Snapshot::digest() const {
  Strings parts;
  for (const std::string& name : files_in_reach(top))
    append(parts, {name, sha256_file(top / name)});
  return sha256_parts(parts);
}

Snapshot snapshot_sdist(const fs::path& archive, const fs::path& scratch) {
  const fs::path to = scratch / kProjectFolder;
  make_dirs(to);
  std::map<fs::path, fs::path> links;
  std::map<int64_t, std::vector<fs::path>> by_time;
  try {
    unpack(
        archive, to, [](std::string_view member) { return std::string(member); },
        [&](const fs::path& name, const fs::path& target) {
          links[name.lexically_normal()] = target.lexically_normal();
        },
        [&](const fs::path& file, int64_t time) { by_time[time].push_back(file); });
  } catch (const Error& error) {
    throw InputError(error.what(), "download it again");
  }
  // Their order tells make what to generate anew. The times themselves may lie in the future, or
  // before those that outdated files get.
  fs::file_time_type time = start_of(2000);
  for (const auto& [own, files] : by_time) {
    for (const fs::path& file : files) fs::last_write_time(file, time);
    time += std::chrono::seconds(2);
  }
  make_inner_links(to, links);
  fs::remove_all(to / "__MACOSX");  // Finder adds it to a zip
  const Strings tops = folder_entries(to);
  const fs::path root = tops.size() == 1 && is_dir(to / tops[0]) ? to / tops[0] : to;
  if (!is_file(root / "setup.py") && !is_file(root / "pyproject.toml") &&
      !is_file(root / "build.toml")) {
    throw InputError(fmt::format("{} holds no setup.py or pyproject.toml", display_path(archive)),
                     "name a project's folder or its sdist");
  }
  if (!is_file(root / "PKG-INFO")) remove_what_builds_left(root);
  return {root};
}

Snapshot snapshot_folder(const fs::path& project, const std::optional<fs::path>& named_top,
                         const fs::path& scratch, const fs::path& out,
                         const std::vector<fs::path>& passed_over) {
  forget_named_repository();
  const char* script = is_file(project / "setup.py") ? "setup.py" : "pyproject.toml";
  const auto tracker = named_top ? std::nullopt : tracker_of(project / script);
  const fs::path top =
      named_top.value_or(tracker && lies_in(project, tracker->top) ? tracker->top : project);
  const auto needed =
      tracker && top != project ? with_link_targets(project, top) : std::vector{project};
  const auto is_wanted = [&](const fs::path& path) {
    if (tracker && is_ignored(*tracker, path) && !is_near(needed, path)) return false;
    return !contains(passed_over, path) && !is_output(path, project, out) &&
           (has(path.native(), "/.git/") || !is_left_by_a_build(path));
  };
  if (tracker && top != project) {
    const auto is_beside = [&](const fs::path& path) {
      return path != project && path.filename() != ".git" && is_wanted(path);
    };
    if (const std::string reason = reason_not_to_copy(top, is_beside); !reason.empty()) {
      throw InputError(
          fmt::format("{} may need the checkout around it, but {} {}", display_path(project),
                      top.native(), reason),
          "name the folder that holds all it needs with --copy-from, which may be its own");
    }
  }
  const fs::path to = scratch / name_for_copy(top, project);
  const Originals originals = copy_with_linked(top, to, is_wanted);
  return {to, top == project ? "" : project.lexically_relative(top),
          detach_checkouts(originals, to.parent_path())};
}

Snapshot copy_of(const Snapshot& snapshot, const fs::path& to) {
  copy_folder(snapshot.top, to);
  if (is_dir(linked_beside(snapshot.top))) {
    copy_folder(linked_beside(snapshot.top), linked_beside(to));
    outdate_compiled_files(linked_beside(to), linked_beside(to));
  }
  Snapshot copy = ready_to_build({to, snapshot.inner});
  hide_own_changes(snapshot.checkouts, to.parent_path());
  return copy;
}

}  // namespace km
