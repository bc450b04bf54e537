#include "dropin/leftovers.hpp"

#include <chrono>
#include <set>

#include "dropin/git_copies.hpp"

namespace km {
namespace {

bool holds_script(const fs::path& dir) {
  return is_file(dir / "setup.py") || is_file(dir / "pyproject.toml");
}

fs::path project_around(const fs::path& file) {
  fs::path dir = file.parent_path();
  while (dir.has_relative_path() && !holds_script(dir)) dir = dir.parent_path();
  return dir;
}

bool is_in_sdist(const fs::path& file) { return is_file(project_around(file) / "PKG-INFO"); }

// A project may also ship a module that others have built.
bool is_built_in_place(const fs::path& file) {
  const std::string name = file.filename();
  if (!name.ends_with(".so") || !has_any(name, {".cpython-", ".abi3."})) return false;
  const fs::path project = project_around(file);
  // An sdist's own files are older than its metadata.
  const bool of_sdist = is_in_sdist(file) && is_file(file) &&
                        fs::last_write_time(file) <= fs::last_write_time(project / "PKG-INFO");
  return !of_sdist && !settings_mention(project, name) && !is_tracked(file);
}

}  // namespace

fs::file_time_type start_of(int year) {
  using namespace std::chrono;
  return file_clock::from_sys(sys_seconds(sys_days(std::chrono::year(year) / January / 1)));
}

bool settings_mention(const fs::path& root, std::string_view text) {
  return std::ranges::any_of(
      Strings{"setup.py", "setup.cfg", "pyproject.toml", "MANIFEST.in"},
      [&](const std::string& name) { return has(read_text_if_any(root / name), text); });
}

bool is_left_by_a_build(const fs::path& path) {
  const std::string name = path.filename();
  if (!is_dir(path)) {
    return name == "CMakeCache.txt" || is_built_in_place(path) ||
           // setuptools would ship every file that it once listed.
           (name == "SOURCES.txt" && path.parent_path().extension() == ".egg-info" &&
            !is_in_sdist(path));
  }
  const auto holds = [&](const char* file) { return fs::exists(path / file); };
  const fs::path parent = path.parent_path();
  return is_one_of(name, {"__pycache__", "_skbuild", ".eggs"}) || name.starts_with(".kernmill-") ||
         holds("pyvenv.cfg") || holds("conda-meta") ||
         (name == "CMakeFiles" &&
          (holds("cmake.check_cache") || holds("CMakeDirectoryInformation.cmake"))) ||
         (holds("CMakeCache.txt") && !holds("CMakeLists.txt")) ||
         // The build would write through it.
         (name == "build" && fs::is_symlink(path) && holds_script(parent)) ||
         (parent.filename() == "build" && holds_script(parent.parent_path()) &&
          (name == "lib" || starts_with_any(name, {"lib.", "temp.", "bdist.", "scripts-"})));
}

void remove_what_builds_left(const fs::path& dir) {
  std::vector<fs::path> left;
  for (auto entry = fs::recursive_directory_iterator(dir); entry != fs::end(entry); ++entry) {
    if (entry->path().filename() == ".git") {
      entry.disable_recursion_pending();
    } else if (entry->path().extension() != ".so" && is_left_by_a_build(entry->path())) {
      left.push_back(entry->path());
      entry.disable_recursion_pending();
    }
  }
  for (const fs::path& path : left) fs::remove_all(path);
}

void outdate_compiled_files(const fs::path& top, const fs::path& project) {
  const Strings names = list_files(
      top, [](const fs::path& dir) { return dir.filename() != ".git" && !fs::is_symlink(dir); });
  const auto stem = [](const fs::path& path) {
    const std::string name = path.filename();
    return name.substr(0, name.find('.'));
  };
  std::set<std::pair<bool, std::string>> sources;  // the flag says that it is the project's
  for (const fs::path name : names) {
    if (is_one_of(lower(name.extension().native()), {".c", ".cc", ".cpp", ".cxx", ".cu", ".s"}))
      sources.emplace(lies_in(top / name, project), stem(name));
  }
  for (const fs::path name : names) {
    const std::string ending = name.extension();
    if (fs::is_symlink(top / name)) continue;
    if (ending == ".o" && sources.contains({lies_in(top / name, project), stem(name)})) {
      fs::remove(top / name);
    } else if (is_one_of(ending, {".o", ".a", ".so", ".cubin", ".fatbin", ".ptx"})) {
      fs::last_write_time(top / name, start_of(1990));
    }
  }
}

}  // namespace km
