#include "package/cmake_lists.hpp"

#include "base/embedded.hpp"
#include "formats/cuda_libraries.hpp"
#include "formats/lockfile.hpp"
#include "package/cmake_command.hpp"

namespace km {
namespace {

// The words of data/cmake/link.cmake.
Strings target_needs(const BinarySpec& target) {
  Strings needs;
  if (target.kind == BinaryKind::torch) needs.emplace_back("torch");
  if (target.kind == BinaryKind::tvm_ffi) needs.emplace_back("tvm-ffi");
  if (target.abi3 || target.full_python()) needs.emplace_back("python");
  if (target.abi3) needs.emplace_back("abi3");
  if (target.kind == BinaryKind::torch && !target.module.empty() && target.full_python() &&
      !target.stable_abi)
    needs.emplace_back("torch-python");
  if (contains(target.link.libraries, "cudart")) needs.emplace_back("shared-cudart");
  return needs;
}

// In site-packages.
Strings cuda_folders(const BinarySpec& target, int major) {
  Strings names = target.link.libraries;
  if (target.cuda && target.kind == BinaryKind::torch) names.emplace_back("cudart");
  Strings folders;
  for (const std::string& name : names) append_new(folders, {cuda_library_folder(name, major)});
  std::erase(folders, "");
  return folders;
}

class ListsWriter {
 public:
  ListsWriter(const Project& project, const Table& table, const ExportOptions& options,
              const ExportPlan& plan)
      : project_(project), table_(table), options_(options), plan_(plan) {
    for (const BinarySpec& target : project.targets) {
      if (options.targets.empty() || contains(options.targets, target.name))
        targets_.push_back(&target);
    }
    for (const std::string& backend : plan.backends) {
      if (project.hub && exported_variant(project, backend).framework == Framework::noarch) {
        python_only_.push_back(backend);
      } else {
        append(tables_, project.kernels_of(backend));
      }
    }
    if (project.hub && python_only_ != plan.backends)
      tables_.insert(tables_.begin(), &project.kernel.main());
  }

  std::string write() {
    text_ = replace_all(embedded("templates/cmake_head.txt"), "@VERSION@",
                        std::string(program_version()));
    std::string name = project_.name;
    std::ranges::replace_if(name, [](char c) { return !is_word_char(c) && c != '-'; }, '_');
    text_ += fmt::format("project({} LANGUAGES NONE)\ninclude({}/kernmill.cmake)\n", lower(name),
                         kCmakeModules);
    const Strings needs = project_needs();
    add_known_versions(needs);
    add_dependencies();
    add_project(needs);
    if (project_.hub) {
      for (const std::string& backend : plan_.backends) add_variant(backend);
    }
    for (const SourceGroup* table : tables_) add_table(*table);
    for (const BinarySpec* target : targets_) add_target(*target);
    add_files();
    return text_ + "\nkernmill_finish()\n";
  }

 private:
  void add(const CmakeCommand& command) { text_ += "\n" + command.str(); }

  Strings folders(Strings include) const {
    for (std::string& folder : include) {
      if (plan_.moved.contains(folder)) folder = plan_.moved.at(folder);
    }
    return include;
  }

  Strings project_needs() const {
    Strings needs;
    const auto add_languages = [&](const Strings& sources) {
      for (const std::string& file : sources) {
        if (is_source(file)) append_new(needs, {file.ends_with(".c") ? "C" : "CXX"});
      }
    };
    if (!tables_.empty()) {
      needs = project_.framework == Framework::torch ? Strings{"CXX", "torch", "python"}
                                                     : Strings{"CXX", "tvm-ffi"};
    }
    for (const SourceGroup* table : tables_) add_languages(table->files);
    for (const BinarySpec* target : targets_) {
      for (const SourceGroup& group : target->groups) add_languages(group.files);
      // nvcc's host compiler is the C++ one.
      if (target->cuda || target->main().files.empty()) append_new(needs, {"CXX"});
      for (const std::string& need : target_needs(*target)) {
        if (is_one_of(need, {"torch", "tvm-ffi", "python"})) append_new(needs, {need});
      }
    }
    return needs;
  }

  void add_known_versions(const Strings& needs) {
    if (contains(needs, "torch")) {
      text_ += "\n# The nearest serves for a version that is not listed.\n";
      for (const auto& [version, series] : table_.torch) {
        text_ += CmakeCommand("kernmill_torch", version.str())
                     .one("STANDARD", std::to_string(series.standard))
                     .str();
      }
    }
    if (needs.empty() || !contains(plan_.backends, "cuda")) return;
    text_ += "\n# ARCHS is the default list of each CUDA toolkit.\n";
    for (const auto& [version, series] : table_.cuda) {
      text_ += CmakeCommand("kernmill_toolkit", version.str())
                   .list("ARCHS", to_strings(series.archs))
                   .list("OTHER_ARCHS", to_strings(series.other_archs))
                   .str();
    }
  }

  void add_cutlass(const std::string& name) {
    const CutlassRelease release = table_.cutlass_release(name);
    CmakeCommand command("kernmill_dependency", name);
    command.raw("VARIABLE", "CUTLASS_SRC_DIR")
        .one("PROOF", "include/cutlass/cutlass.h")
        .one("CUTLASS", release.series())
        .list("INCLUDE", {"include", "tools/util/include"});
    if (release.wheel.empty()) {
      command.one("URL", release.archive);
    } else {
      command.one("PACKAGE", "nvidia-cutlass==" + release.wheel)
          .one("FOLDER", "cutlass_library/source");
    }
    const Lock lock = read_lock(project_.root / "kernmill.lock");
    const auto pin = lock.find(release.name());
    if (pin != lock.end() && pin->second.packages.size() == 1)
      command.one("SHA256", pin->second.packages[0].sha256);
    add(command);
  }

  void add_dependencies() {
    Strings names;
    for (const SourceGroup* table : tables_) append_new(names, table->depends);
    for (const BinarySpec* target : targets_) {
      for (const SourceGroup& group : target->groups) append_new(names, group.depends);
    }
    std::erase(names, "torch");
    const Value others =
        parse_toml(embedded("build-toml.toml"), "data/build-toml.toml").find("headers");
    for (const std::string& name : names) {
      const Value other = others.find(name);
      if (!other) {
        add_cutlass(name);
        continue;
      }
      add(CmakeCommand("kernmill_dependency", name)
              .raw("VARIABLE", other.find("variable").string())
              .one("PROOF", other.find("proof").string())
              .list("INCLUDE", other.find("include").strings())
              .one("URL", other.find("archive").string()));
    }
  }

  void add_project(const Strings& needs) {
    Strings defaults = project_.matrix.backends;
    std::erase_if(defaults, [&](const auto& name) { return !contains(plan_.backends, name); });
    CmakeCommand command("kernmill_project");
    command.one("NAME", project_.name)
        .one("SOURCE_DIR", plan_.source_dir)
        .one("DIGEST", plan_.digest)
        .list("BACKENDS", plan_.backends)
        .list("DEFAULT_BACKENDS", defaults)
        .list("PYTHON_ONLY", python_only_)
        .one("TORCH_MIN", project_.torch.min)
        .one("TORCH_MAX", project_.torch.max)
        .one("CUDA_MIN", project_.cuda.min)
        .one("CUDA_MAX", project_.cuda.max)
        .list("CUDA_ARCHS",
              to_strings(options_.archs.empty() ? project_.matrix.archs : options_.archs));
    if (!needs.empty()) command.raw("NEEDS", join(needs, " "));
    add(command);
  }

  void add_variant(const std::string& backend) {
    const Variant variant = exported_variant(project_, backend);
    const std::string id = options_.identity.extension_id(project_, backend);
    CmakeCommand command("kernmill_variant", backend);
    command.one("ID", id);
    if (variant.framework == Framework::noarch) {
      return add(command.flag("PYTHON_ONLY", true).one("NAME", variant.name()));
    }
    if (variant.framework == Framework::torch_stable) command.one("STABLE_ABI", variant.version);
    command.list("DEFINES", project_.kernel.defines_for(backend, id));
    if (backend == "cuda") command.list("CUDA_DEFINES", project_.kernel.defaults.device_defines);
    add(command);
  }

  void add_table(const SourceGroup& table) {
    Strings depends = table.depends;
    std::erase(depends, "torch");
    const auto own = [&](const char* backend, const char* key) {
      return table.backend == backend ? table.origin.find(key).strings() : Strings{};
    };
    const bool cuda = table.backend == "cuda";
    add(CmakeCommand("kernmill_kernel", table.label)
            .one("BACKEND", table.backend)
            .list("FILES", table.files)
            .list("INCLUDE", folders(table.include))
            .list("DEPENDS", depends)
            .list("CXX_FLAGS", table.cxx_flags)
            .list("CUDA_FLAGS", table.nvcc_flags)
            .one("CUDA_MIN", table.min_cuda)
            .list("CUDA_ARCHS", cuda && table.archs ? to_strings(*table.archs) : Strings{})
            .list("HIP_FLAGS", own("rocm", "hip-flags"))
            .list("ROCM_ARCHS", own("rocm", "rocm-archs"))
            .list("SYCL_FLAGS", own("xpu", "sycl-flags")));
  }

  CmakeCommand& with_sources(CmakeCommand& command, const SourceGroup& group) const {
    return command.one("CUDA_MIN", group.min_cuda)
        .list("CUDA_ARCHS", to_strings(group.archs.value_or(Archs{})))
        .list("FILES", group.files)
        .list("INCLUDE", folders(group.include))
        .list("DEPENDS", group.depends)
        .list("C_FLAGS", group.c_flags)
        .list("CXX_FLAGS", group.cxx_flags)
        .list("CUDA_FLAGS", group.nvcc_flags);
  }

  void add_target(const BinarySpec& target) {
    for (const SourceGroup& group : target.tables()) {
      CmakeCommand command("kernmill_group", group.label);
      add(with_sources(command.one("MACRO", group.macro), group));
    }
    Strings headers;
    for (const auto& [requirement, dirs] : target.headers) {
      for (const std::string& dir : dirs) headers.push_back(fmt::format("{}:{}", requirement, dir));
    }
    Strings libraries;
    Strings cuda_libraries;
    for (const std::string& name : target.link.libraries) {
      if (name != "cudart") (is_cuda_library(name) ? cuda_libraries : libraries).push_back(name);
    }
    const Strings defines = target.defines_for("cpu");
    const Strings with_cuda = target.defines_for(target.cuda ? "cuda" : "cpu");
    CmakeCommand command("kernmill_target", target.name);
    command.list("WHEN", to_strings(target.when))
        .list("UNLESS", to_strings(target.unless))
        .one("KIND", kind_name(target))
        .one("MODULE", target.module)
        .one("OUTPUT", target.output)
        .one("ABI3", target.abi3)
        .one("STABLE_ABI", target.stable_abi)
        .list("NEEDS", target_needs(target))
        .list("BACKENDS", target.backends)
        .flag("CUDA", target.cuda);
    add(with_sources(command, target.main())
            .list("HEADERS", headers)
            .one("STANDARD", target.standard ? std::to_string(*target.standard) : "")
            .list("DEFINES", defines)
            .list("DEFINES_WITH_CUDA", with_cuda == defines ? Strings{} : with_cuda)
            .list("CUDA_DEFINES", target.cuda ? target.defaults.device_defines : Strings{})
            .list("LINK_FLAGS", target.link.flags)
            .one("BINDING", target.defaults.binding_flag)
            .list("LINKS", target.link.targets)
            .list("LIBRARIES", libraries)
            .list("CUDA_LIBRARIES", cuda_libraries)
            .list("RPATH", target.link.rpath)
            .list("RPATH_CUDA_12", cuda_folders(target, 12))
            .list("RPATH_CUDA_13", cuda_folders(target, 13)));
  }

  // One command for the files that move from one folder to another under their own names.
  void add_files() {
    std::map<Strings, Strings> groups;
    for (const InstalledFile& file : plan_.files) {
      fs::path from = file.from;
      fs::path to = file.to;
      fs::path name;
      while (!to.empty() && !from.empty() && from.filename() == to.filename()) {
        name = name.empty() ? to.filename() : to.filename() / name;
        from = from.parent_path();
        to = to.parent_path();
      }
      if (name.empty()) {
        groups[{file.group, from.parent_path(), "", to, ""}] = {from.filename()};
      } else {
        groups[{file.group, from, to, "", file.generated ? "generated" : ""}].push_back(name);
      }
    }
    for (const auto& [key, names] : groups) {
      CmakeCommand command("kernmill_files");
      command.one("FOR", key[0]);
      if (key[4].empty()) {
        command.one("FROM", key[1].empty() ? "." : key[1]);
      } else {
        command.raw("FROM", fmt::format("\"${{KM_MODULES}}/{}\"", key[1]));
      }
      add(command.one("TO", key[2]).one("AS", key[3]).list("FILES", names));
    }
  }

  const Project& project_;
  const Table& table_;
  const ExportOptions& options_;
  const ExportPlan& plan_;
  Strings python_only_;
  std::vector<const SourceGroup*> tables_;
  std::vector<const BinarySpec*> targets_;
  std::string text_;
};

}  // namespace

Variant exported_variant(const Project& project, const std::string& backend) {
  Variant variant{.framework = project.framework, .backend = backend};
  if (project.framework != Framework::torch) return variant;
  if (project.kernels_of(backend).empty()) {
    variant.framework = Framework::noarch;
  } else if (const auto stable = project.stable_abi.find(backend);
             stable != project.stable_abi.end()) {
    variant.framework = Framework::torch_stable;
    variant.version = stable->second;
  }
  return variant;
}

std::string cmake_lists(const Project& project, const Table& table, const ExportOptions& options,
                        const ExportPlan& plan) {
  return ListsWriter(project, table, options, plan).write();
}

}  // namespace km
