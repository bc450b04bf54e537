#include "project/compiler_inputs.hpp"

#include <unistd.h>

#include <unordered_set>

#include "base/error.hpp"
#include "compilers/includes.hpp"
#include "project/distribution.hpp"

namespace km {
namespace {

Strings all_flags(const Project& project) {
  Strings flags;
  for (const BinarySpec* binary : project.binaries()) {
    for (const SourceGroup& group : binary->groups) {
      for (const Strings* some : {&group.c_flags, &group.cxx_flags, &group.nvcc_flags})
        append(flags, *some);
    }
    append(flags, binary->link.flags);
  }
  return flags;
}

// Such as "lib/libold.a" of "{root}/lib/libold.a", or "lib" of "-L{root}/lib".
Strings paths_in_flags(const Project& project) {
  constexpr std::string_view kRoot = "{root}";
  Strings paths;
  for (const std::string& flag : all_flags(project)) {
    for (const std::string& word : flag.starts_with(kRoot) ? Strings{flag} : split(flag, ",")) {
      if (const size_t at = word.find(kRoot); at != std::string::npos)
        paths.push_back(read_path("./" + word.substr(at + kRoot.size())));
    }
  }
  drop_repeats(paths);
  return paths;
}

// Of the files that flags name, only headers and libraries are sure to be no output of the build.
Strings absolute_paths(const Project& project) {
  Strings paths = project_inputs(project);
  std::erase_if(paths, [](const std::string& path) { return !path.starts_with('/'); });
  for (const std::string& flag : all_flags(project)) {
    for (const std::string& word : split(flag, ",=")) {
      const size_t at = word.find('/');
      const bool joined = word.starts_with('-') && !has_any(word.substr(0, at), {"{root}", "."});
      if (at == std::string::npos || (at != 0 && !joined) || flag.starts_with("-D")) continue;
      const std::string path = word.substr(at);
      if (is_dir(path) || (is_file(path) && (is_header(path) || is_binary(path))))
        paths.push_back(path);
    }
  }
  drop_repeats(paths);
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
    for (const BinarySpec& target : project_.targets)
      spelled.insert(target.patterns.begin(), target.patterns.end());
    for (const std::string& path : project_inputs(project_))
      add_named(path, spelled.contains(path));
    for (const std::string& path : paths_in_flags(project_)) {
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
    return std::move(inputs_);
  }

 private:
  void add_named(const std::string& path, bool spelled) {
    if (path.starts_with('/')) return;
    if (is_dir(project_.root / path)) {
      inputs_.folders.push_back(path);
    } else {
      add(path, spelled);
    }
  }

  bool add(const std::string& path, bool spelled) {
    // A build writes its own, and another builder may have left one.
    if (project_.hub && path == "torch-ext/registration.h") return false;
    if (inputs_.files.contains(path) || !is_file(project_.root / path)) return false;
    inputs_.files[path] = path.starts_with('/') ? SourceFile() : tree_.file(path, spelled);
    pending_.push_back(path);
    return true;
  }

  void try_header(const fs::path& folder, const std::string& name) {
    const fs::path way = folder / name;
    if ((way.is_absolute() && folder.is_relative()) || !tried_.insert(way).second) return;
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
      for (const std::string& name : found.quoted) try_header(path.parent_path(), name);
      for (const Strings* names : {&found.quoted, &found.angled}) {
        for (const std::string& name : *names) {
          if (!names_.insert(name).second) continue;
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
};

}  // namespace

CompilerInputs compiler_inputs(const Project& project, SourceTree& tree) {
  return InputSearch(project, tree).run();
}

MachineInputs machine_inputs(const Project& project, SourceTree& tree) {
  MachineInputs inputs{.named = absolute_paths(project)};
  if (inputs.named.empty()) return inputs;
  const CompilerInputs all = InputSearch(project, tree, inputs.named).run();
  for (const auto& [path, file] : all.files) {
    if (path.starts_with('/')) inputs.files.push_back(path);
  }
  return inputs;
}

}  // namespace km
