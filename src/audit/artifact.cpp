#include "audit/artifact.hpp"

#include <sys/stat.h>

#include <set>

#include "audit/artifact_builder.hpp"
#include "audit/known_libraries.hpp"
#include "audit/linkage.hpp"
#include "pypack/wheel_layout.hpp"

namespace km {
namespace {

using Kind = Artifact::Kind;

constexpr const char* kWhatToName = "name a library, a wheel, a variant or a build folder";

bool is_variant(const fs::path& dir) {
  return is_dir(dir) && (variant_claims(fs::canonical(dir).filename().native()) ||
                         (is_file(dir / "metadata.json") &&
                          (is_file(dir / "__init__.py") || is_file(dir / "_ops.py"))));
}

std::vector<fs::path> entries_where(const fs::path& dir, bool (*wanted)(const fs::path&)) {
  std::vector<fs::path> found;
  for (const std::string& name : folder_entries(dir)) {
    if (wanted(dir / name)) found.push_back(dir / name);
  }
  return found;
}

// As `wheel --out` leaves it. A package that merely carries a wheel is audited as a folder.
bool holds_only_wheel_folders(const fs::path& dir) {
  return entries_where(dir,
                       [](const fs::path& entry) {
                         return is_dir(entry)
                                    ? entries_where(entry, is_wheel).empty()
                                    : !is_wheel(entry) && !entry.native().ends_with(".tar.gz");
                       })
      .empty();
}

// Each folder once, whatever links lead back to it.
Strings files_under(const fs::path& root) {
  std::set<std::pair<dev_t, ino_t>> seen;
  const auto is_new = [&](const fs::path& dir) {
    struct stat info{};
    return stat(dir.c_str(), &info) == 0 && seen.emplace(info.st_dev, info.st_ino).second;
  };
  is_new(root);
  return list_files(root, [&](const fs::path& dir) {
    return !is_one_of(dir.filename().native(), {"__pycache__", ".git"}) && is_new(dir);
  });
}

Artifact open_folder(const fs::path& dir, const OpenOptions& options) {
  Artifact artifact{.kind = is_variant(dir) ? Kind::variant : Kind::folder, .path = dir};
  ArtifactBuilder builder(artifact);
  const Strings files = files_under(dir);
  for (const std::string& path : files) builder.add_file(path, dir / path);
  builder.finish();
  if (artifact.kind == Kind::variant) {
    read_variant(artifact, files, options.digests);
  } else if (artifact.binaries.empty() && artifact.findings.empty()) {
    throw InputError(display_path(dir) + " holds no variant, wheel or library",
                     is_file(dir / "build.toml") ? "run `kernmill build` first" : kWhatToName);
  }
  return artifact;
}

// Those that its own search path finds, and so on.
void add_neighbours(Artifact& artifact) {
  const fs::path dir = artifact.path.parent_path();
  std::set<std::string> seen;
  for (size_t next = 0; next <= artifact.neighbours.size(); ++next) {
    const Binary& user = next == 0 ? artifact.binaries[0] : artifact.neighbours[next - 1];
    const Strings folders = searched_folders(user);
    for (const std::string& name : Strings(user.elf.needed)) {
      if (known_library(name) != nullptr || has(name, "/") || !seen.insert(name).second) continue;
      for (const std::string& folder : folders) {
        const fs::path path = (fs::path(folder) / name).lexically_normal();
        if (!is_file(dir / path) ||
            !is_binary(file_start(dir / path, ArtifactBuilder::kStart), name))
          continue;
        artifact.neighbours.push_back(scan_binary_file(dir / path, path));
        break;
      }
    }
  }
}

Artifact open_library(const fs::path& path) {
  const std::string name = path.filename();
  const std::string start = file_start(path, ArtifactBuilder::kStart);
  if (!is_binary(start, name)) {
    throw InputError(
        display_path(path) +
            (start.empty()
                 ? " is empty"
                 : " is not a wheel, or a 64-bit library or program for Linux, Windows or macOS"),
        kWhatToName);
  }
  Artifact artifact{.path = path, .size = fs::file_size(path)};
  artifact.binaries.push_back(scan_binary_file(path, name));
  add_neighbours(artifact);
  return artifact;
}

}  // namespace

const char* Artifact::kind_name() const {
  constexpr std::array names{"library", "folder", "variant", "wheel"};
  return names.at(static_cast<size_t>(kind));
}

std::vector<fs::path> find_artifacts(const fs::path& path) {
  if (!is_dir(path) || is_variant(path)) return {path};
  std::vector<fs::path> found;
  for (const fs::path& dir : {path, path / "build", path / "result"}) {
    if (found.empty()) found = entries_where(dir, is_variant);
  }
  for (const fs::path& dir : {path, path / "dist"}) {
    append(found, entries_where(dir, is_wheel));
    // Wheels of equal name have a folder each.
    if (dir != path || fs::weakly_canonical(path).filename() == "dist" ||
        holds_only_wheel_folders(path)) {
      for (const fs::path& folder : entries_where(dir, is_dir))
        append(found, entries_where(folder, is_wheel));
    }
  }
  return found.empty() ? std::vector{path} : found;
}

Artifact open_artifact(const fs::path& path, const OpenOptions& options) {
  if (!is_dir(path) && !is_file(path)) {
    throw InputError(
        display_path(path) + (fs::exists(path) ? " is not a file or a folder" : " does not exist"),
        kWhatToName);
  }
  try {
    if (is_dir(path)) return open_folder(path, options);
    const bool zip = is_wheel(path) || file_start(path, 4) == "PK\3\4";
    return zip ? open_wheel(path, options.scratch) : open_library(path);
  } catch (const Error& error) {
    throw InputError(error.what(),
                     error.hint().empty() ? "build, copy or download it again" : error.hint());
  }
}

Artifact open_files(const std::map<std::string, fs::path>& files) {
  Artifact artifact{.kind = Kind::folder};
  ArtifactBuilder builder(artifact);
  for (const auto& [path, file] : files) builder.add_file(path, file);
  builder.finish();
  return artifact;
}

}  // namespace km
