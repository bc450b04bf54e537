// One preprocessed pass over a unit: its declarations, where they come from, and which of them a
// name may refer to. Every answer errs on the side of more.
#pragma once

#include <map>

#include "formats/cxx_outline.hpp"

namespace km {

// Text can name what has its own origin or a lower one; the rest it reaches only as a template's
// argument.
enum class Origin : uint8_t { system, toolkit, framework, project };

// The beginnings of the paths by which a step sees these. Other system headers are `system`.
struct HeaderRoots {
  Strings framework;
  Strings toolkit;
  Strings project;
};

// For each of `tokens.files()`.
std::vector<Origin> file_origins(const Tokens& tokens, const HeaderRoots& roots);

using Space = uint32_t;  // a namespace; inline and unnamed ones count as their parent
using Spaces = std::vector<Space>;
inline constexpr Space kGlobal = 0;

class UnitText {
 public:
  // `text` must outlive this.
  UnitText(std::string_view text, const HeaderRoots& roots);

  const Tokens& tokens() const { return tokens_; }
  // The first name that it declares, or 0.
  Word name(uint32_t declaration) const {
    const auto& names = declarations_[declaration].names;
    return names.empty() ? 0 : tokens_[names[0]];
  }
  const Declaration& operator[](uint32_t declaration) const { return declarations_[declaration]; }
  uint32_t size() const { return static_cast<uint32_t>(declarations_.size()); }
  Origin origin(uint32_t declaration) const { return origins_[declaration]; }
  Origin origin_of_file(uint32_t file) const { return file_origins_[file]; }
  // The namespace that it declares its names in; for a scope, the one that it opens.
  Space space(uint32_t declaration) const { return spaces_[declaration]; }
  size_t space_count() const { return tree_.size(); }
  Space parent(Space space) const { return tree_[space].parent; }
  // For a member that is defined outside its class, the name of the outermost class. Else 0.
  Word class_of(uint32_t declaration) const { return classes_[declaration]; }
  // The declarations at namespace scope that have this name, specialisations included.
  const std::vector<uint32_t>& named(Word word) const { return named_[word]; }

  // The member functions, and the aliases of namespaces, that have it.
  const std::vector<uint32_t>& members_named(Word word) const { return members_[word]; }
  const std::vector<uint32_t>& aliases_named(Word word) const { return aliases_[word]; }
  // The classes that define a function of this name as their friend.
  std::vector<uint32_t> befriending(Word word) const;
  // Whether it uses a device variable template, whose instances lie in the order of first use.
  bool names_device_template(uint32_t declaration) const;
  // The body of a device function, unless it can decide a type, a constant or what is instantiated.
  Span device_body(uint32_t declaration) const;
  // Whether it reaches the object, or runs at load time, though nothing refers to it.
  bool acts_unused(uint32_t declaration) const;

  // Where an unqualified name in `space` is looked for, and a name after `space::`.
  const Spaces& around(Space space) const { return tree_[space].around; }
  const Spaces& within(Space space) const { return tree_[space].within; }
  Spaces around_up_to(Space space, Space outermost) const;
  // The innermost namespace around a declaration in which `word` is, by then, declared as something
  // that hides all further out: a namespace or a type.
  std::optional<Space> innermost_with(Word word, uint32_t declaration) const;
  // Where a name after `word::` is looked for, if `word` was looked for in `spaces`.
  Spaces enter(const Spaces& spaces, Word word) const;
  // Likewise for a whole path, such as `::a::b` from `at` to its end or to `end`.
  Spaces enter_path(const Spaces& spaces, uint32_t at, uint32_t end = UINT32_MAX) const;

  // "`name` (file:line)".
  std::string describe(uint32_t declaration) const;

 private:
  struct Node {
    Space parent = kGlobal;
    uint32_t opened_at = 0;
    std::multimap<Word, Space> children;  // with aliases and inline namespaces
    Spaces used;                          // by using-directives
    Spaces within;
    Spaces around;
  };
  Space open(Space parent, const Declaration& scope);
  void add_directive(Space space, const Declaration& directive);
  void close_over_directives();
  void place_qualified(uint32_t index);

  Tokens tokens_;
  std::vector<Declaration> declarations_;
  std::vector<Origin> file_origins_;
  std::vector<Origin> origins_;
  Spaces spaces_;
  std::vector<Word> classes_;
  std::vector<Node> tree_;
  std::vector<std::vector<uint32_t>> named_;
  std::vector<std::vector<uint32_t>> members_;
  std::vector<std::vector<uint32_t>> aliases_;
  std::map<Word, std::vector<uint32_t>> friends_;
};

}  // namespace km
