// The one walk over a project's folder, and the one rule for which of its files ship:
//
// - what `exclude` covers, and what tools leave behind, never does;
// - what the manifest names does, but a folder or a wildcard does not name an ignored file that
//   merely lies there;
// - any other file does unless it is hidden or git ignores it, under its own name or that of a link
//   on the way to it.
#pragma once

#include <map>

#include "formats/document.hpp"
#include "project/git_view.hpp"

namespace km {

// Marks the folder of an export, whose files are copies.
constexpr const char* kExportListing = "kernmill-export.json";

// C, C++ or CUDA, by its ending.
bool is_native_source(const fs::path& path);
// The canonical folder of a project that is named by its folder or by a manifest.
fs::path project_root(const fs::path& dir);
// A library, object file or program. Device code counts as data.
bool is_binary(const fs::path& path);
// A virtual environment, cache, toolchain, export or CMake build, by the mark that its tool leaves.
bool is_tool_folder(const fs::path& dir);

// A manifest's list of globs, as in .gitignore: one with no `/` matches at any depth, and one that
// matches a folder covers all in it. Paths are relative to the project's root.
class Patterns {
 public:
  Patterns() = default;
  explicit Patterns(const Value& list);
  bool cover(std::string_view path) const;
  // The names of each pattern that covers it.
  std::vector<Strings> covering(std::string_view path) const;
  bool may_cover_below(std::string_view folder) const;
  // With no wildcard, and not by way of its folder.
  bool spell(std::string_view path) const;
  // Throws for a pattern that covers none of `paths`.
  void require_use(const Strings& paths, const std::string& hint) const;

 private:
  std::vector<std::pair<std::string, Value>> patterns_;
};

struct SourceFile {
  Standing standing = Standing::tracked;
  bool spelled = false;   // the manifest gives its very path
  std::string elsewhere;  // where it really lies, if that is outside the root
};

// By path from the root.
using SourceFiles = std::map<std::string, SourceFile>;

// What a caller adds to the rule.
struct Choice {
  Patterns include;
  Patterns exclude;
  // These two limit the files that `include` does not cover.
  std::function<bool(const std::string&)> kind;
  Standing worst = Standing::untracked;
  std::set<std::string> made;  // by this build, so that their standing does not count
  // Where `exclude` is set, or "". If this is null, whatever cannot be read is passed over.
  const char* table = nullptr;
  bool refuses_pointers = false;  // of Git LFS, which stand for a file that is not fetched
  bool before_hook = false;       // which may yet make files, such as those that links lead to
  Strings* seen = nullptr;        // receives every file that is met
};

class SourceTree {
 public:
  explicit SourceTree(fs::path root);

  const fs::path& root() const { return root_; }
  // `base` itself if it is a file, else the files under it that ship. Throws InputError for an
  // unreadable folder, a broken link, a loop, or a part that is not checked out in place of any.
  SourceFiles choose(const std::string& base, const Choice& choice);
  // The files that a manifest's glob names, ignored ones too. Its wildcards lead into no hidden
  // folder and no folder of output. It throws as `choose` does, but not for what a glob in
  // `unwanted` covers.
  SourceFiles match(const std::string& pattern, const Strings& unwanted = {});
  SourceFile file(const std::string& path, bool spelled) { return file_of(at(path), spelled); }
  // By the patterns alone, as if git tracked nothing.
  bool has_ignore_rule(const std::string& path) { return git().ignores(root_ / path, false); }
  Standing standing(const std::string& path) { return at(path).standing; }

 private:
  enum class Kind { other, file, folder, broken_link };

  struct Node {
    std::string path;  // from the root, which has ""
    std::string real;
    Kind kind = Kind::folder;
    Standing standing = Standing::tracked;
    Standing links = Standing::tracked;  // the worst of those on the way
    bool is_link = false;
    Strings left;  // the folders that those links lie in
    bool loops = false;
    uint64_t size = 0;
  };

  GitView& git();
  const Node& at(const std::string& path);
  Node child(const Node& folder, const std::string& name);
  SourceFile file_of(const Node& node, bool spelled) const;
  bool is_left_over(const Node& node) const;
  bool names_ignored(const Strings& pattern, const Node& top, const Node& node);
  bool includes(const Patterns& include, const Node& top, const Node& node);
  std::string fault_of(const Node& node);
  Strings left_out_below(const Node& folder);
  // `visit` says whether to enter a folder.
  void walk(const Node& folder, const std::function<bool(const Node&)>& visit);

  fs::path root_;
  std::optional<GitView> git_;
  std::set<std::string> placed_;
  std::unordered_map<std::string, Node> nodes_;
  std::unordered_map<std::string, unsigned> ways_;  // that this walk has met, into each folder
};

// Names a few of them, for a message.
std::string some_of(const Strings& paths);
// Those that git neither tracks nor ignores.
Strings untracked_among(const SourceFiles& files);
void warn_of_untracked(const SourceFiles& files);

}  // namespace km
