// One preprocessed pass over a unit: its declarations, their namespaces, and whose text each is.
#pragma once

#include "cut/cxx_outline.hpp"

namespace km {

// A namespace. Inline and unnamed ones count as their parent, whose lookups see into them.
using Space = uint32_t;
inline constexpr Space kGlobal = 0;

class UnitText {
 public:
  // `text` must outlive this. Throws an Error if it cannot be read as C++.
  UnitText(std::string_view text, const std::string& library);

  const Tokens& tokens() const { return tokens_; }
  uint32_t size() const { return static_cast<uint32_t>(declarations_.size()); }
  const Declaration& operator[](uint32_t declaration) const { return declarations_[declaration]; }
  // The first name that it declares, or "<end>".
  Word name(uint32_t declaration) const;
  // Itself, or the outermost class of a member.
  uint32_t top(uint32_t declaration) const;
  // The declaration after this one and its members.
  uint32_t after(uint32_t declaration) const;
  // The namespace that it is written in.
  Space space(uint32_t declaration) const;

  struct Namespace {
    Space parent = kGlobal;
    Word name = 0;
  };
  const std::vector<Namespace>& namespaces() const { return namespaces_; }
  // With the names of inline ones.
  const std::vector<std::pair<Word, Space>>& namespace_names() const { return namespace_names_; }

  // Whether it lies wholly in the headers that the command line forces in, and is no library text.
  bool in_prelude(uint32_t declaration) const;
  // Whether it lies wholly in system headers, other than those of the toolkit that nvcc forces in.
  bool in_library(uint32_t declaration) const { return in_library_[declaration]; }
  bool is_own(uint32_t declaration) const {
    return !in_library(declaration) && !in_prelude(declaration);
  }
  bool in_unnamed_namespace(uint32_t declaration) const;
  // Equal in two passes if it has the same text and lies in the same class and namespace.
  uint64_t fingerprint(uint32_t declaration) const;
  // The same, without its body.
  uint64_t head_print(uint32_t declaration) const;

  // The innermost declaration that holds a token.
  uint32_t declaration_at(uint32_t token) const;
  // `words` has an entry for each word.
  bool spells_any(Span span, const std::vector<bool>& words) const;

  // "`name` (file:line)".
  std::string describe(uint32_t declaration) const;

 private:
  void find_namespaces();
  void find_libraries(const std::string& library);
  uint64_t print_of(uint32_t declaration, uint32_t end_token) const;

  Tokens tokens_;
  std::vector<Declaration> declarations_;
  std::vector<Space> opened_;  // by each scope
  std::vector<Namespace> namespaces_{{}};
  std::vector<std::pair<Word, Space>> namespace_names_;
  std::vector<uint64_t> path_hashes_{0};
  std::vector<bool> in_library_;
  uint32_t prelude_end_ = 0;
};

}  // namespace km
