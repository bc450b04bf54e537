// The search starts from the files that the manifest and its flags name, and follows every
// `#include` through every include folder, whatever the `#if`s say. So it finds too much and never
// too little. Where a macro names the header, every native source of the project may be an input.
// Absolute paths differ between machines, so `machine_inputs` follows them in a search of its own.
#include "project/compiler_inputs.hpp"

#include <unistd.h>

#include <unordered_set>

#include "base/error.hpp"
#include "compilers/flags.hpp"
#include "compilers/includes.hpp"
#include "project/distribution.hpp"
#include "project/flag_paths.hpp"

namespace km {
namespace {

// With those in nvcc's option files, and without those that only hand others on.
Flags all_flags(const Project& project) {
  Flags flags;
  const auto add = [&](const Strings& words) {
    append(flags, parse_flags(with_response_files(words, project.root)));
  };
  for (const BinarySpec* binary : project.binaries()) {
    for (const SourceGroup& group : binary->groups) {
      for (const Strings* some : {&group.c_flags, &group.cxx_flags, &group.nvcc_flags}) add(*some);
    }
    add(binary->link.flags);
    for (const std::string& path : binary->response_files)
      append(flags, parse_flags({(path.starts_with('/') ? "@" : "@{root}/") + path}));
  }
  std::erase_if(flags, [](const Flag& flag) { return flag.has(kForwards); });
  // A value that is handed on in a flag of its own.
  for (size_t i = 0; i + 1 < flags.size(); ++i) {
    if (flags[i].value.empty() && flags[i].has(kReadsPath | kWritesPath | kLibrary))
      flags[i].value = std::exchange(flags[i + 1], {}).value;
  }
  std::erase_if(flags, [](const Flag& flag) { return flag.has(kWritesPath); });
  return flags;
}

// nvcc takes lists, but a name may have a comma too.
Strings readings_of(const Flag& flag) {
  Strings values = split(flag.value, ",");
  append_new(values, {flag.value});
  return values;
}

// Such as "lib/libold.a" of "{root}/lib/libold.a", or "lib" of "-L{root}/lib".
Strings paths_in_flags(const Flags& flags) {
  constexpr std::string_view kRoot = "{root}";
  Strings paths;
  for (const Flag& flag : flags) {
    for (const std::string& word : readings_of(flag)) {
      if (const size_t at = word.find(kRoot); at != std::string::npos)
        paths.push_back(read_path("./" + word.substr(at + kRoot.size())));
    }
  }
  drop_repeats(paths);
  return paths;
}

// If the table does not say that a flag reads its file, only a header or library is sure to be no
// output of the build.
Strings absolute_paths(const Project& project, const Flags& flags) {
  Strings paths = project_inputs(project);
  std::erase_if(paths, [](const std::string& path) { return !path.starts_with('/'); });
  for (const Flag& flag : flags) {
    for (const std::string& path : readings_of(flag)) {
      if (!path.starts_with('/') || flag.has(kDefines)) continue;
      if (is_dir(path) ||
          (is_file(path) && (flag.has(kReadsPath) || is_header(path) || is_binary(path))))
        paths.push_back(path);
    }
  }
  return paths;
}

// Only those that are linked, since the folder may be /usr/lib.
Strings searched_libraries(const Project& project, const Flags& flags) {
  Strings names;
  for (const Flag& flag : with_effect(flags, kLibrary)) append(names, readings_of(flag));
  for (const BinarySpec* binary : project.binaries()) append(names, binary->link.libraries);
  Strings paths;
  for (const Flag& flag : with_effect(flags, kLibraryFolder)) {
    for (const fs::path folder : readings_of(flag)) {
      if (folder.is_relative()) continue;
      for (const std::string& name : names) {
        for (const char* ending : {".so", ".a"})
          paths.push_back(folder /
                          (name.starts_with(':') ? name.substr(1) : "lib" + name + ending));
      }
    }
  }
  return paths;
}

class InputSearch {
 public:
  // It follows no absolute path but those `named`.
  InputSearch(const Project& project, SourceTree& tree, Strings named = {})
      : project_(project), tree_(tree), absolute_(std::move(named)) {}

  CompilerInputs run() {
    std::set<std::string> spelled;
    for (const SourceGroup& table : project_.kernel.groups)
      spelled.insert(table.files.begin(), table.files.end());
    for (const BinarySpec& target : project_.targets) {
      for (const SourceGroup& group : target.groups)
        spelled.insert(group.patterns.begin(), group.patterns.end());
    }
    for (const std::string& path : project_inputs(project_))
      add_named(path, spelled.contains(path));
    for (const Generator& generator : project_.generators.all) {
      for (const auto& [path, named] : project_.generators.inputs_of(generator, tree_))
        add(path, named);
      computed_ = true;  // what it writes may include any header
    }
    const Flags flags = all_flags(project_);
    for (const std::string& path : paths_in_flags(flags)) {
      add_named(path, true);
      if (path == ".") continue;
      for (const std::string& name : folder_entries(project_.root / path)) {
        const std::string file = fmt::format("{}/{}", path, name);
        if (name.starts_with("lib") && is_binary(project_.root / file)) add(file, false);
      }
    }
    drop_repeats(inputs_.folders);
    searched_ = inputs_.folders;
    append_new(searched_, project_.kernel.defaults.include);
    append(searched_, absolute_);
    for (const std::string& path : absolute_) add(path, true);

    follow_includes();
    if (computed_ && absolute_.empty()) add_every_header();
    if (computed_data_ && absolute_.empty()) add_every_named_file(flags);
    std::erase_if(inputs_.possible,
                  [&](auto& file) { return project_.generators.make(file.first); });
    return std::move(inputs_);
  }

 private:
  void add_named(const std::string& path, bool spelled) {
    if (path.starts_with('/') || project_.generators.make(path)) return;
    if (is_dir(project_.root / path)) {
      inputs_.folders.push_back(path);
    } else {
      add(path, spelled);
    }
  }

  bool add(const std::string& path, bool spelled) {
    // A build writes its own, and another builder may have left one.
    if (project_.hub && path == "torch-ext/registration.h") return false;
    if (project_.generators.make(path)) return false;
    if (inputs_.files.contains(path) || !is_file(project_.root / path)) return false;
    inputs_.files[path] = path.starts_with('/') ? SourceFile() : tree_.file(path, spelled);
    pending_.push_back(path);
    return true;
  }

  void try_header(const fs::path& folder, const std::string& name) {
    const fs::path way = folder / name;
    if (!tried_.insert(way).second) return;
    if (way.is_absolute() && absolute_.empty()) {
      if (is_file(way)) inputs_.absolute.push_back(way);
      return;
    }
    const fs::path file = project_.root / way;
    if (access(file.c_str(), F_OK) != 0) {
      if (errno != EACCES || way.is_absolute()) return;
      throw InputError(fmt::format("a folder on the way to {} cannot be read", display_path(file)),
                       "check its permissions");
    }
    // After a link, `..` does not undo the name before it.
    fs::path path = way.lexically_normal();
    if (std::error_code ignored; !fs::equivalent(project_.root / path, file, ignored)) {
      path = fs::canonical(file);
      if (way.is_relative()) path = path.lexically_relative(project_.root);
    }
    if (add(path, false)) inputs_.included.push_back(path);
  }

  void follow_includes() {
    while (!pending_.empty()) {
      const fs::path path = std::move(pending_.back());
      pending_.pop_back();
      // A link to a folder above it gives a header any number of names.
      const fs::path file = fs::canonical((project_.root / path).parent_path()) / path.filename();
      if (!scanned_.insert(file).second || access(file.c_str(), R_OK) != 0) continue;
      if (!is_native_source(path) && is_binary(file)) continue;
      const Includes found = scan_includes(read_file(file));
      computed_ = computed_ || found.computed;
      computed_data_ = computed_data_ || found.computed_data;
      for (const std::string& name : found.quoted) try_header(path.parent_path(), name);
      for (const Strings* names : {&found.quoted, &found.angled}) {
        for (const std::string& name : *names) {
          if (!names_.insert(name).second) continue;
          if (name.starts_with('/')) try_header({}, name);
          for (const std::string& folder : searched_) try_header(folder, name);
        }
      }
    }
  }

  void add_every_header() {
    for (const std::string& folder : inputs_.folders) {
      if (folder == ".") continue;
      inputs_.possible.merge(
          tree_.choose(folder, {.kind = is_native_source, .worst = Standing::ignored}));
    }
    inputs_.possible.merge(tree_.choose(".", {.kind = is_native_source}));
  }

  void add_every_named_file(const Flags& flags) {
    Strings names;
    for (const std::string& file : scanned_) {
      if (is_native_source(file)) append(names, quoted_names(read_file(file)));
    }
    for (const Flag& flag : with_effect(flags, kDefines)) append(names, quoted_names(flag.value));
    for (const BinarySpec* binary : project_.binaries())
      append(names, quoted_names(join(binary->defines, "\n")));
    drop_repeats(names);
    for (const std::string& folder : searched_) {
      for (const std::string& name : names) {
        const fs::path path = (fs::path(folder) / name).lexically_normal();
        if (path.is_relative() && is_file(project_.root / path))
          inputs_.possible.emplace(path, tree_.file(path, false));
      }
    }
  }

  const Project& project_;
  SourceTree& tree_;
  const Strings absolute_;
  CompilerInputs inputs_;
  Strings searched_;
  Strings pending_;
  std::unordered_set<std::string> tried_;
  std::unordered_set<std::string> names_;  // that were looked for in `searched_`
  std::unordered_set<std::string> scanned_;
  bool computed_ = false;
  bool computed_data_ = false;
};

}  // namespace

CompilerInputs compiler_inputs(const Project& project, SourceTree& tree) {
  return InputSearch(project, tree).run();
}

MachineInputs machine_inputs(const Project& project, SourceTree& tree, const Strings& included) {
  const Flags flags = all_flags(project);
  MachineInputs inputs{.named = absolute_paths(project, flags)};
  append(inputs.named, included);
  drop_repeats(inputs.named);
  if (inputs.named.empty()) return inputs;
  const CompilerInputs all = InputSearch(project, tree, inputs.named).run();
  for (const auto& [path, file] : all.files) {
    if (path.starts_with('/')) inputs.files.push_back(path);
  }
  for (const std::string& path : searched_libraries(project, flags)) {
    if (is_file(path)) append_new(inputs.files, {path});
  }
  return inputs;
}

}  // namespace km
