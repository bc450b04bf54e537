#include "package/sdist.hpp"

#include "base/embedded.hpp"
#include "base/error.hpp"
#include "package/dist_info.hpp"
#include "project/description.hpp"
#include "project/locked_torch.hpp"
#include "project/package_files.hpp"
#include "project/requirements.hpp"
#include "project/source_tree.hpp"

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

// Not the hook's other arguments: they may name files that are private for a reason.
Strings hook_scripts(const Distribution& distribution) {
  const Strings argv = distribution.setting("wheel").find("before-pack").strings();
  Strings scripts;
  for (size_t i = 0; i < argv.size(); ++i) {
    const fs::path path = fs::path(argv[i]).lexically_normal();
    const bool script =
        i == 0 ? has(argv[0], "/") : is_one_of(path.extension().native(), {".py", ".sh"});
    const fs::path file = distribution.root / path;
    if (script && path.is_relative() && is_file(file) && !is_binary(file)) scripts.push_back(path);
  }
  return scripts;
}

// What no wheel can be built without, whatever git ignores or the manifest excludes.
Strings needed_files(const Distribution& distribution, const SourceTree& tree,
                     const BuildInputs& inputs) {
  const fs::path& root = distribution.root;
  Strings named = describe(distribution).files;
  append(named, read_requirements(distribution).files);
  append(named, inputs.paths);
  append(named, hook_scripts(distribution));
  if (const Value table = distribution.setting("toolchains")) named.push_back(read_path(table));
  for (const PackageFile& file : package_files(distribution, true)) {
    const std::string path = file.source.lexically_relative(root);
    if (!is_output(path)) named.push_back(path);
  }
  append(named, {"build.toml", "kernmill.lock"});

  Strings files;
  for (const std::string& path : named) {
    // A folder of the system, such as /opt/include, is for the machine that builds to provide.
    if (path.starts_with('/') && is_dir(path)) continue;
    if (!stays_inside(path)) {
      throw InputError(fmt::format("the project needs {}, which an sdist cannot hold", path),
                       "link it into the project's folder, and name the link instead");
    }
    for (const std::string& file : tree.files(path)) {
      // An include folder may be as wide as the whole project.
      const bool header = is_native_source(file) && (path != "." || !tree.is_private(file, "."));
      if (file == path || (header && is_output(file) == is_output(path + "/"))) {
        files.push_back(file);
      }
    }
  }
  return files;
}

Strings chosen_files(const Distribution& distribution, const SourceTree& tree,
                     const fs::path& out) {
  const Value settings = distribution.setting("sdist");
  const Patterns include(settings.find("include"));
  const Patterns exclude(settings.find("exclude"));
  const std::string folder = canonical_folder(out).lexically_relative(distribution.root);
  const std::string archives = distribution.module() + "-";
  Strings files = tree.files(".");
  include.require_use(files, "give its path from pyproject.toml");
  std::erase_if(files, [&](const std::string& file) {
    if (exclude.cover(file) || file.starts_with(folder + "/")) return true;
    if (file.starts_with(archives) && file.ends_with(".tar.gz")) return true;
    return !include.cover(file) &&
           (is_output(file) || tree.is_private(file, ".") || is_binary(distribution.root / file));
  });
  return files;
}

}  // namespace

std::vector<TarEntry> sdist_entries(const Distribution& distribution, const Release& release,
                                    const BuildInputs& inputs, const fs::path& out) {
  if (inputs.needs_framework) {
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

  const SourceTree tree(distribution.root);
  Strings files = needed_files(distribution, tree, inputs);
  append(files, chosen_files(distribution, tree, out));
  if (const Value version_file = distribution.setting("version").find("file")) {
    std::erase(files, read_path(version_file));
  }
  for (const std::string& file : files) {
    const fs::path source = distribution.root / file;
    entries.emplace(file,
                    TarEntry{.name = file, .source = source, .executable = is_program(source)});
  }
  std::vector<TarEntry> result;
  result.reserve(entries.size());
  for (auto& [name, entry] : entries) result.push_back(std::move(entry));
  return result;
}

fs::path write_sdist(const Distribution& distribution, const Release& release,
                     std::vector<TarEntry> entries, const fs::path& out) {
  const std::string stem = release_stem(distribution, release.version);
  for (TarEntry& entry : entries) entry.name = fmt::format("{}/{}", stem, entry.name);
  fs::path archive = out / (stem + ".tar.gz");
  write_tar_gz(archive, std::move(entries));
  return archive;
}

}  // namespace km
