// Which of the files in a project's folder are its sources, and which are left over from working
// on it.
#pragma once

#include <set>

#include "formats/document.hpp"

namespace km {

// Marks the folder of an export, whose files are copies.
constexpr const char* kExportListing = "kernmill-export.json";

// Bytecode, backups, caches, repositories and virtual environments: never shipped.
bool is_junk(const fs::path& path);
// C, C++ or CUDA, by its ending.
bool is_native_source(const fs::path& path);
// The canonical folder of a project that is named by its folder or by a manifest.
fs::path project_root(const fs::path& dir);

// Whether this path, from the project's root, is in a folder that builders write.
bool is_output(const std::string& file);
// A library, object file or program. Device code counts as data.
bool is_binary(const fs::path& path);

// A manifest's list of globs, as in .gitignore: one with no `/` matches at any depth, and one that
// matches a folder covers all in it.
class Patterns {
 public:
  explicit Patterns(const Value& list);
  // `path` is relative to the project's root.
  bool cover(std::string_view path) const;
  // Throws for a pattern that covers none of `paths`.
  void require_use(const Strings& paths, const std::string& hint) const;

 private:
  std::vector<std::pair<std::string, Value>> patterns_;
};

class SourceTree {
 public:
  explicit SourceTree(fs::path root);
  // `path` itself or the files under it, but for junk; sorted, and relative to the root.
  Strings files(const std::string& path) const;
  // The links under `path` that lead nowhere, which `files` passes over.
  Strings broken_links(const std::string& path) const;
  // Hidden below `base`, or ignored by git.
  bool is_private(const std::string& path, const std::string& base) const;

 private:
  fs::path root_;
  std::set<std::string> ignored_;  // folders end in `/`
};

}  // namespace km
