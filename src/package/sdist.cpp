#include "package/sdist.hpp"

#include "base/embedded.hpp"
#include "base/error.hpp"
#include "package/dist_info.hpp"
#include "package/own_outputs.hpp"
#include "project/description.hpp"
#include "project/locked_torch.hpp"
#include "project/package_files.hpp"
#include "project/requirements.hpp"
#include "project/source_tree.hpp"
#include "project/version_rules.hpp"

namespace km {
namespace {

// With a `[build-system]`, if it has none.
std::string pyproject_text(const Distribution& distribution) {
  const Value system = distribution.pyproject.find("build-system");
  // A backend in the project itself may well wrap ours.
  if (system && distribution.backend().string_or("") != kBackend && !system.find("backend-path")) {
    distribution.backend().fail(
        fmt::format("is not \"{}\", so another tool would build from the sdist", kBackend),
        fmt::format(R"(write `build-backend = "{}"` and `requires = ["kernmill"]`)", kBackend));
  }
  // Installers read only UTF-8, with no byte order mark.
  std::string text = distribution.pyproject
                         ? read_named_text(distribution.root / "pyproject.toml", "the sdist")
                         : "";
  if (system) return text;
  return fmt::format("{}{}[build-system]\nrequires = [\"kernmill>={}\"]\nbuild-backend = \"{}\"\n",
                     text, text.empty() ? "" : "\n", program_version(), kBackend);
}

// Unpacked, it has no repository to say that such a file counts all the same.
void refuse_hidden_by_own_rules(const SourceFiles& files, SourceTree& tree) {
  for (const auto& [rules, unused] : files) {
    if (fs::path(rules).filename() != ".gitignore") continue;
    const std::string folder = rules.substr(0, rules.rfind('/') + 1);
    for (const auto& [path, file] : files) {
      if (!path.starts_with(folder) || file.standing != Standing::tracked ||
          !tree.has_ignore_rule(path))
        continue;
      throw InputError(fmt::format("in the sdist, {} would hide {}", rules, path),
                       "exempt it there with a `!` line, or leave that file out of the sdist");
    }
  }
}

SourceFiles sdist_files(const Project& project, const Distribution& distribution,
                        const fs::path& out) {
  SourceTree tree(distribution.root);
  // No wheel can be built without these, whatever git ignores or the manifest excludes.
  SourceFiles files;
  for (const PackageFile& file : package_files(distribution, {.before_hook = true}))
    files[file.origin] = file.state;
  Strings named = describe(distribution).files;
  append(named, read_requirements(distribution).files);
  append(named, hook_scripts(distribution));
  if (const std::string path = version_source(distribution); !path.empty()) named.push_back(path);
  if (const Value table = distribution.setting("toolchains")) named.push_back(read_path(table));
  for (const std::string& path : named) files.emplace(path, tree.file(path, true));

  const std::string folder = canonical_folder(out).lexically_relative(distribution.root);
  const std::string archives = distribution.module() + "-";
  const Patterns include(distribution.setting("sdist").find("include"));
  for (const auto& [path, file] : shipped_sources(project, tree)) {
    if (file.standing != Standing::tracked && !file.spelled && !is_native_source(path) &&
        (path.starts_with(folder + "/") ||
         (path.starts_with(archives) && path.ends_with(".tar.gz")))) {
      continue;
    }
    // Such as an archive that a flag names.
    if (!is_binary(distribution.root / path) || include.cover(path)) files.emplace(path, file);
  }
  for (const auto& [path, file] : files) {
    if (stays_inside(path)) continue;
    throw InputError(fmt::format("the project needs {}, which an sdist cannot hold", path),
                     "link it into the project's folder, and name the link instead");
  }
  refuse_hidden_by_own_rules(files, tree);
  if (const Value version_file = distribution.setting("version").find("file"))
    files.erase(read_path(version_file));
  return files;
}

}  // namespace

SdistContents sdist_contents(const Project& project, const Distribution& distribution,
                             const Release& release, const fs::path& out) {
  for (const BinarySpec& target : project.targets) require_sources(target);
  const Strings own = own_requirements(distribution.setting("wheel"));
  if (project.needs_framework() &&
      !contains(own, project.framework == Framework::tvm_ffi ? "apache-tvm-ffi" : "torch")) {
    distribution.require_dynamic("dependencies",
                                 "each wheel requires the framework it is built for");
  }
  std::map<std::string, TarEntry> entries;
  const auto generate = [&](const std::string& name, std::string text) {
    entries[name] = {.name = name, .text = std::move(text)};
  };
  generate("pyproject.toml", pyproject_text(distribution));
  generate("PKG-INFO", source_metadata(distribution, release).dist_info[0].text);
  if (const Value lock = distribution.setting("matrix").find("from-lock")) {
    generate(kSdistLock, sdist_lock(read_lock_source(lock, distribution.root)));
  }

  SdistContents contents{.files = sdist_files(project, distribution, out)};
  for (const auto& [path, file] : contents.files) {
    const fs::path source = distribution.root / path;
    entries.emplace(path,
                    TarEntry{.name = path, .source = source, .executable = is_program(source)});
  }
  for (auto& [name, entry] : entries) contents.entries.push_back(std::move(entry));
  return contents;
}

fs::path write_sdist(const Distribution& distribution, const Release& release,
                     std::vector<TarEntry> entries, const fs::path& out) {
  const std::string stem = release_stem(distribution, release.version);
  for (TarEntry& entry : entries) entry.name = fmt::format("{}/{}", stem, entry.name);
  fs::path archive = out / (stem + ".tar.gz");
  claim_sdist(archive);
  write_tar_gz(archive, std::move(entries));
  return archive;
}

}  // namespace km
