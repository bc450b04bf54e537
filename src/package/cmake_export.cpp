#include "package/cmake_export.hpp"

#include <set>

#include "base/archive.hpp"
#include "base/embedded.hpp"
#include "base/error.hpp"
#include "package/card.hpp"
#include "package/cmake_lists.hpp"
#include "package/dist_info.hpp"
#include "project/package_files.hpp"
#include "project/source_tree.hpp"

namespace km {
namespace {

constexpr const char* kCopiedSources = "source";

// A compiler may read any file of the project, whatever the manifests list.
std::set<std::string> tree_sources(const Project& project) {
  const SourceTree tree(project.root);
  std::set<std::string> files;
  for (const std::string& file : tree.files(".")) {
    if (!is_output(file) && !tree.is_private(file, ".") && !is_binary(project.root / file))
      files.insert(file);
  }
  // Generated headers count, though git ignores them.
  for (const std::string& path : project_inputs(project)) {
    if (!stays_inside(path)) continue;
    for (const std::string& file : tree.files(path)) {
      if (file == path || (path != "." && is_native_source(file))) files.insert(file);
    }
  }
  return files;
}

// Such as a prebuilt archive in "{root}/lib/libold.a", or in the folder of "-L{root}/lib".
Strings files_named_by_flags(const Project& project) {
  Strings flags;
  for (const SourceTable& table : project.kernels) {
    append(flags, table.cxx_flags);
    append(flags, table.cuda_flags);
  }
  for (const TargetSpec& target : project.targets) {
    for (const Strings* some :
         {&target.c_flags, &target.cxx_flags, &target.nvcc_flags, &target.link_flags})
      append(flags, *some);
  }
  constexpr std::string_view kRoot = "{root}/";
  const SourceTree tree(project.root);
  Strings files;
  for (const std::string& flag : flags) {
    if (!has(flag, kRoot)) continue;
    const std::string path = read_path(flag.substr(flag.find(kRoot) + kRoot.size()));
    if (stays_inside(path) && path != ".") append(files, tree.files(path));
  }
  return files;
}

// By include folder, the files in it. A folder of the system, such as /opt/include, is for the
// machine that builds to provide.
std::map<std::string, Strings> outside_files(const Project& project) {
  std::map<std::string, Strings> folders;
  for (const std::string& folder : project_inputs(project)) {
    if (stays_inside(folder) || folder.starts_with('/')) continue;
    const fs::path dir = project.root / folder;
    Strings& files = folders[folder] = list_files(dir, may_hold_sources);
    std::erase_if(files, [&](auto& file) { return is_junk(dir / file) || is_binary(dir / file); });
  }
  return folders;
}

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
    if (options_.copy_sources) {
      copy_sources();
      copy_outside_folders();
    }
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
    add_module("probe_python.py", embedded("probe_python.py"));
    // As a header, it would count among the project's sources.
    add_module("registration.h.in", embedded("templates/registration.h"));
  }

  void add_variants() {
    for (const std::string& backend : plan_.backends) {
      VariantSpec spec{project_, options_.identity, exported_variant(project_, backend)};
      if (spec.variant.framework != Framework::noarch) spec.toolchains = {"host"};
      add_module(backend + "/_ops.py.in", ops_module(spec, "@SUFFIX@"));
      add_module(backend + "/metadata.json.in",
                 variant_metadata(spec, Value::table().set("@FILES@", "")));
    }
    const Strings compiled = shipped_python_files(project_, true);
    for (const std::string& name : shipped_python_files(project_, false)) {
      plan_.files.push_back(
          {std::ranges::binary_search(compiled, name) ? "variants" : "python-only",
           fmt::format("{}/{}", project_.python_dir(), name), name});
    }
    if (const auto card = render_card(project_)) add_generated("top", "CARD.md", *card);
  }

  void add_package() {
    const Distribution distribution = load_distribution(project_.root);
    Strings built;
    for (const TargetSpec& target : project_.targets) built.push_back(target.output);
    for (const PackageFile& file : package_files(distribution, true)) {
      if (contains(built, file.path)) continue;
      plan_.files.push_back({"wheel", file.source.lexically_relative(project_.root), file.path});
    }
    if (!version_file_path(distribution)) return;
    const Release release = resolve_release(distribution, {});
    for (const WheelEntry& entry : source_metadata(distribution, release).generated)
      add_generated("wheel", entry.name, entry.text);
  }

  void copy_sources() {
    std::set<std::string> sources = tree_sources(project_);
    for (const std::string& file : files_named_by_flags(project_)) sources.insert(file);
    for (const InstalledFile& file : plan_.files) {
      if (!file.generated) sources.insert(file.from);
    }
    for (const std::string& file : sources)
      files_[fmt::format("{}/{}", kCopiedSources, file)] = copy_of(project_.root / file, digests_);
  }

  void copy_outside_folders() {
    for (const auto& [folder, files] : outside_files(project_)) {
      const std::string place = fmt::format("outside/{}", plan_.moved.size() + 1);
      plan_.moved[folder] = "../" + place;
      for (const std::string& file : files) {
        files_[fmt::format("{}/{}", place, file)] =
            packaged_copy(project_.root / folder / file, digests_);
      }
    }
  }

  const Project& project_;
  const ExportOptions& options_;
  FileDigests& digests_;
  ExportPlan plan_;
  FileSet files_;
};

}  // namespace

FileSet cmake_export(const Project& project, const Table& table, const ExportOptions& options,
                     FileDigests& digests) {
  return Exporter(project, options, digests).files(table);
}

std::string source_digest(const Project& project, FileDigests& digests) {
  const Strings listed = project_inputs(project);
  std::set<std::string> files = tree_sources(project);
  const std::set<std::string> inputs(listed.begin(), listed.end());
  std::erase_if(files, [&](const std::string& file) {
    return !is_native_source(file) && !inputs.contains(file) &&
           !is_one_of(file, {"build.toml", "pyproject.toml"});
  });
  for (const std::string& file : files_named_by_flags(project)) files.insert(file);
  for (const auto& [folder, names] : outside_files(project)) {
    for (const std::string& name : names) {
      if (is_native_source(name)) files.insert(fmt::format("{}/{}", folder, name));
    }
  }
  // A variant's metadata.json has their digests.
  for (const std::string& file : project.hub ? shipped_python_files(project, true) : Strings{})
    files.insert(fmt::format("{}/{}", project.python_dir(), file));
  Strings parts;
  for (const std::string& file : files) append(parts, {file, digests.of(project.root / file)});
  return sha256_parts(parts).substr(0, 32);
}

}  // namespace km
