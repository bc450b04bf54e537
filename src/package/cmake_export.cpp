#include "package/cmake_export.hpp"

#include "base/archive.hpp"
#include "base/embedded.hpp"
#include "base/error.hpp"
#include "base/utf8.hpp"
#include "package/card.hpp"
#include "package/cmake_lists.hpp"
#include "package/dist_info.hpp"
#include "package/exported_generators.hpp"
#include "project/compiler_inputs.hpp"
#include "project/package_files.hpp"
#include "project/source_tree.hpp"

namespace km {
namespace {

constexpr const char* kCopiedSources = "source";

PackagedFile copy_of(const fs::path& source, FileDigests& digests) {
  PackagedFile file = packaged_copy(source, digests);
  if (!is_program(source)) return file;
  return {file.digest, [write = file.write](const fs::path& to) {
            write(to);
            using enum fs::perms;
            fs::permissions(to, owner_exec | group_exec | others_exec, fs::perm_options::add);
          }};
}

class Exporter {
 public:
  Exporter(const Project& project, const ExportOptions& options, FileDigests& digests)
      : project_(project), options_(options), digests_(digests) {}

  FileSet files(const Table& table) {
    choose_backends();
    for (const BinarySpec& target : project_.targets) {
      if (options_.targets.empty() || contains(options_.targets, target.name))
        require_sources(target);
    }
    plan_.digest = source_digest(project_, digests_);
    plan_.source_dir = options_.copy_sources
                           ? kCopiedSources
                           : project_.root.lexically_relative(options_.out).string();
    add_modules();
    if (project_.hub) {
      add_variants();
    } else {
      add_package();
    }
    if (options_.copy_sources) copy_sources();
    files_["CMakeLists.txt"] = packaged_text(cmake_lists(project_, table, options_, plan_));
    return std::move(files_);
  }

 private:
  void choose_backends() {
    for (const std::string& backend : options_.backends) {
      if (contains(project_.backends, backend)) continue;
      throw InputError(fmt::format("{} has no backend {}", project_.name, backend),
                       suggest(backend, project_.backends));
    }
    if (!project_.hub && project_.targets.empty()) return;
    plan_.backends = options_.backends.empty() ? project_.backends : options_.backends;
    for (const auto& [backend, reason] : project_.unsupported) {
      if (!contains(plan_.backends, backend)) continue;
      throw InputError(fmt::format("the {} backend cannot be exported: {}", backend, reason),
                       "name the others with `kernmill export cmake --backends`");
    }
  }

  void add_module(const std::string& name, std::string_view text) {
    files_[fmt::format("{}/{}", kCmakeModules, name)] = packaged_text(std::string(text));
  }

  void add_generated(const char* group, const std::string& path, const std::string& text) {
    add_module(fmt::format("{}/{}", group, path), text);
    plan_.files.push_back({group, fmt::format("{}/{}", group, path), path, true});
  }

  void add_modules() {
    constexpr std::string_view kFolder = "cmake/";
    for (const auto& [path, text] : embedded_files()) {
      if (path.starts_with(kFolder)) add_module(std::string(path.substr(kFolder.size())), text);
    }
    if (!project_.generators.all.empty())
      add_module("generators.json", exported_generators(project_));
    add_module("probe_python.py", embedded("probe_python.py"));
    // As a header, it would count among the project's sources.
    add_module("registration.h.in", embedded("templates/registration.h"));
  }

  void add_variants() {
    const auto card = render_card(project_);
    for (const std::string& backend : plan_.backends) {
      VariantSpec spec{project_, options_.identity, exported_variant(project_, backend)};
      if (spec.variant.framework != Framework::noarch) spec.toolchains = {"host"};
      // Sources that are not copied may change before they are compiled.
      if (options_.copy_sources)
        spec.lineage = {.sources = options_.identity.sources.digest(),
                        .card = card ? sha256(*card) : ""};
      add_module(backend + "/_ops.py.in", ops_module(spec, "@SUFFIX@"));
      add_module(backend + "/metadata.json.in",
                 variant_metadata(spec, Value::table().set("@FILES@", "")));
    }
    const Strings compiled = shipped_python_files(options_.identity, true);
    for (const std::string& name : shipped_python_files(options_.identity, false)) {
      plan_.files.push_back(
          {std::ranges::binary_search(compiled, name) ? "variants" : "python-only",
           fmt::format("{}/{}", project_.python_dir(), name), name});
    }
    if (card) add_generated("top", "CARD.md", *card);
  }

  void add_package() {
    const Distribution distribution = load_distribution(project_.root);
    Strings built;
    for (const BinarySpec& target : project_.targets) {
      for (const std::string& cpu : known_cpus()) built.push_back(target.path(cpu, {}));
    }
    for (const PackageFile& file : package_files(distribution, {.before_hook = true})) {
      if (contains(built, file.path)) continue;
      plan_.files.push_back({"wheel", file.origin, file.path});
      package_[file.origin] = file.state;
    }
    if (!version_file_path(distribution)) return;
    const Release release = resolve_release(distribution, {});
    for (const WheelEntry& entry : source_metadata(distribution, release).generated)
      add_generated("wheel", entry.name, entry.text);
  }

  void copy_sources() {
    SourceTree tree(project_.root);
    SourceFiles sources = shipped_sources(project_, tree);
    sources.merge(package_);
    for (const std::string& name : options_.identity.package) {
      const std::string path = fmt::format("{}/{}", project_.python_dir(), name);
      sources.emplace(path, tree.file(path, false));
    }
    warn_of_untracked(sources);
    // A folder of the system, such as /opt/include, is for the machine that builds to provide.
    Strings outside = project_inputs(project_);
    std::erase_if(outside, [](const auto& path) { return stays_inside(path) || path[0] == '/'; });
    for (const std::string& folder : outside)
      plan_.moved.emplace(folder, fmt::format("../outside/{}", plan_.moved.size() + 1));

    for (const auto& [path, file] : sources) {
      for (const std::string& place : places_of(path))
        files_[place] = copy_of(project_.root / path, digests_);
    }
  }

  Strings places_of(const std::string& path) const {
    if (stays_inside(path)) return {fmt::format("{}/{}", kCopiedSources, path)};
    Strings places;
    for (const auto& [folder, moved] : plan_.moved) {
      if (path.starts_with(folder + "/"))
        places.push_back(moved.substr(moved.find('/') + 1) + path.substr(folder.size()));
    }
    if (!places.empty()) return places;
    throw InputError(fmt::format("the project needs {}, which an export cannot hold", path),
                     "link it into the project's folder, or reach it through `include`");
  }

  const Project& project_;
  const ExportOptions& options_;
  FileDigests& digests_;
  ExportPlan plan_;
  SourceFiles package_;
  FileSet files_;
};

// Digests by path.
std::map<std::string, std::string> read_listing(const fs::path& path) {
  std::map<std::string, std::string> listed;
  const auto text = try_read_file(path);
  if (!text) return listed;
  const Value listing = parse_json(decode_text(*text), display_path(path));
  require_format_1(listing, "upgrade kernmill, or name another folder");
  for (const Value& entry : listing.find("files").entries()) {
    if (stays_inside(entry.key())) listed[entry.key()] = entry.string();
  }
  return listed;
}

}  // namespace

FileSet cmake_export(const Project& project, const Table& table, const ExportOptions& options,
                     FileDigests& digests) {
  return Exporter(project, options, digests).files(table);
}

std::string source_digest(const Project& project, FileDigests& digests) {
  SourceTree tree(project.root);
  CompilerInputs inputs = compiler_inputs(project, tree);
  SourceFiles& files = inputs.files;
  for (const std::string& folder : inputs.folders)
    files.merge(tree.choose(folder, {.kind = is_native_source}));
  files.merge(tree.choose(".", {.kind = is_native_source}));
  for (const char* manifest : {"build.toml", "pyproject.toml"}) {
    if (is_file(project.root / manifest)) files[manifest];
  }
  // A variant's metadata.json has their digests.
  for (const auto& [path, file] : project.hub ? variant_package(project, tree) : SourceFiles{}) {
    if (!path.ends_with(".pyi")) files[path];
  }
  std::erase_if(files, [&](const auto& file) { return project.generators.make(file.first); });
  Strings parts;
  for (const auto& [path, file] : files) append(parts, {path, digests.of(project.root / path)});
  return sha256_parts(parts).substr(0, 32);
}

void remove_with_empty_folders(const fs::path& dir, fs::path path) {
  std::error_code not_empty;
  while (!path.empty() && fs::remove(dir / path, not_empty)) path = path.parent_path();
}

Strings exported_files(const fs::path& dir) {
  const std::string listing = fs::path(kCmakeModules) / kExportListing;
  Strings files;
  for (const auto& [path, digest] : read_listing(dir / listing)) files.push_back(path);
  files.push_back(listing);
  std::erase_if(files, [&](const std::string& path) { return !is_file(dir / path); });
  return files;
}

Strings write_export(const fs::path& dir, const FileSet& files, bool copied_sources, bool force,
                     FileDigests& digests) {
  // At the top, it also marks the copies as no sources of a project around them.
  const fs::path top = dir / kExportListing;
  const fs::path aside = dir / kCmakeModules / kExportListing;
  auto earlier = read_listing(top);
  earlier.merge(read_listing(aside));

  Strings changed;
  const auto claim = [&](const std::string& path) {
    const auto listed = earlier.find(path);
    const bool ours = listed != earlier.end() && listed->second == digests.of(dir / path);
    const bool foreign = fs::is_symlink(dir / path) || (!ours && fs::exists(dir / path));
    if (is_dir(dir / path) || (foreign && !force)) {
      throw InputError(
          fmt::format("{} has been edited, or is not kernmill's", display_path(dir / path)),
          "name another folder with --out; --force replaces a file");
    }
    changed.push_back(path);
  };
  Value listed = Value::table();
  for (const auto& [path, file] : files) {
    listed.set(path, file.digest);
    if (digests.of(dir / path) != file.digest) claim(path);
  }
  for (const auto& [path, digest] : earlier) {
    if (!files.contains(path) && is_file(dir / path)) claim(path);
  }

  std::set<fs::path> folders{dir};
  for (const auto& [path, file] : files) folders.insert((dir / path).parent_path());
  for (const fs::path& folder : folders) AtomicFile::sweep(folder);
  for (const std::string& path : changed) {
    if (files.contains(path)) {
      files.at(path).write(dir / path);
    } else {
      remove_with_empty_folders(dir, path);
    }
  }
  const std::string listing = to_json(Value::table().set("format", 1).set("files", listed));
  write_file(copied_sources ? top : aside, listing);
  fs::remove(copied_sources ? aside : top);
  return changed;
}

}  // namespace km
