// How git sees any path on this machine, whichever repository or submodule it lies in, and how it
// would see one where there is no repository.
#pragma once

#include <set>
#include <unordered_map>

#include "project/ignore_rules.hpp"

namespace km {

// From the fittest to ship to the least.
enum class Standing {
  tracked,
  loose,  // no repository has the project, or none has this file's folder
  untracked,
  ignored,
};

// Where kernmill and its kin write, in the project's root. They count as ignored, so what git
// tracks there is a source like any other.
const Strings& output_folders();

// All paths are absolute, with no final slash.
class GitView {
 public:
  // `root` is the project's canonical folder.
  explicit GitView(const fs::path& root);

  // No folder on the way may be a link. A folder is tracked if anything in it is.
  Standing of(const std::string& path, bool is_folder);
  // By the patterns alone, so the way may have links.
  bool ignores(const std::string& path, bool is_folder);
  // Whether the index has the folder itself, as it has a submodule.
  bool is_submodule(const std::string& path);
  // The tracked files below a folder that a sparse checkout has left out.
  Strings left_out_below(const std::string& path);

 private:
  // What holds for the entries of a folder.
  struct Folder {
    std::shared_ptr<const std::set<std::string>> index;  // null outside a repository
    std::shared_ptr<const IgnoreRules> rules;
    bool fold_case = false;
    bool ignored = false;
    Standing floor = Standing::tracked;  // that of a nested repository in the one around it
  };

  const Folder& folder(const std::string& path);
  const Folder& folder_of(const std::string& path);
  Folder inherited(const std::string& path, bool is_repository);
  bool starts_afresh(const std::string& path) const;
  bool tracks_project(const Folder& folder) const;
  void add_rules(Folder& folder, const std::string& path, const fs::path& file) const;
  void open_repository(Folder& folder, const std::string& path);

  std::string root_;
  std::string top_;  // of the repository around the root, else the root
  bool sdist_;
  bool checkout_ = false;
  std::unordered_map<std::string, Folder> folders_;
  std::set<std::string> left_out_;
};

}  // namespace km
