// Preprocessed C++ as tokens, exact enough to find where declarations begin and end.
#pragma once

#include <array>

#include "base/text.hpp"

namespace km {

constexpr bool is_digit(char c) { return c >= '0' && c <= '9'; }

// A token's spelling as a number. Those below are fixed; identifiers follow in order of first use.
using Word = uint32_t;

// clang-format off
inline constexpr auto kFixedWords = std::to_array<std::string_view>({
    "<end>", "<literal>", "<pragma>", "<operator>",
    "(", ")", "[", "]", "{", "}", "<", ">", ";", ",", ":", "::", ".", "->", "=", "*", "&", "&&",
    "||", "~", "!", "...", "<<<",
    // Followed by a group that declares nothing.
    "__attribute__", "__attribute", "__declspec", "alignas", "_Alignas", "decltype", "__decltype",
    "typeof", "__typeof", "__typeof__", "__underlying_type", "asm", "__asm", "__asm__", "noexcept",
    "throw", "explicit",
    // Built-in types.
    "void", "auto", "bool", "char", "char8_t", "char16_t", "char32_t", "wchar_t", "short", "int",
    "long", "signed", "unsigned", "float", "double", "__int128",
    // Other keywords.
    "const", "volatile", "__restrict", "__restrict__", "__extension__", "catch", "class", "concept",
    "consteval", "constexpr", "constinit", "enum", "extern", "friend", "inline", "__inline",
    "__inline__", "__noinline__", "__inline_hint__",
    "mutable", "namespace", "operator", "private", "protected", "public", "requires",
    "static", "static_assert", "_Static_assert", "struct", "template", "thread_local", "__thread",
    "try", "typedef", "typename", "union", "using", "virtual", "return", "new", "delete", "else",
    "do", "case", "sizeof", "co_return", "co_yield", "co_await", "goto", "and", "or", "not", "xor",
    "bitand", "bitor", "compl", "not_eq",
    // Identifiers with a meaning in some places.
    "final", "override"});
// clang-format on

consteval Word operator""_w(const char* text, size_t size) {
  Word word = 0;
  while (kFixedWords.at(word) != std::string_view(text, size)) ++word;
  return word;
}

constexpr bool is_identifier(Word word) { return word >= "final"_w; }
constexpr bool is_builtin_type(Word word) { return word >= "void"_w && word <= "__int128"_w; }
constexpr bool takes_group(Word word) { return word >= "__attribute__"_w && word <= "explicit"_w; }
constexpr bool is_typeof(Word word) {
  return word >= "decltype"_w && word <= "__underlying_type"_w;
}
constexpr bool closes_group(Word word) { return word == ")"_w || word == "]"_w || word == "}"_w; }
constexpr bool opens_group(Word word) { return word == "("_w || word == "["_w || word == "{"_w; }

// The text from one line marker to the next.
struct Stretch {
  enum class Move { stays, enters, returns };
  uint32_t begin = 0;  // bytes, after the marker's own line
  uint32_t end = 0;
  uint32_t first_token = 0;
  uint32_t file = 0;
  uint32_t line = 1;
  Move move = Move::stays;
  std::string_view system;  // the marker's flags " 3" or " 3 4", if any
};

// Tokens from `begin` up to `end`.
struct Span {
  uint32_t begin = 0;
  uint32_t end = 0;
  bool empty() const { return begin == end; }
};

class Tokens {
 public:
  // `text` must outlive this. Throws an Error if its brackets do not pair up.
  explicit Tokens(std::string_view text);

  std::string_view text() const { return text_; }
  uint32_t size() const { return static_cast<uint32_t>(tokens_.size()); }
  // "<end>" outside the text, on either side.
  Word operator[](uint32_t at) const { return at < size() ? tokens_[at].word : "<end>"_w; }
  uint32_t offset(uint32_t at) const { return tokens_[at].offset; }
  std::string_view spelling(uint32_t at) const {
    return text_.substr(tokens_[at].offset, tokens_[at].length);
  }
  // The token after this one, or after the whole group that it opens.
  uint32_t after(uint32_t at) const { return at < size() ? tokens_[at].last + 1 : at + 1; }

  bool holds(Span span, Word word) const;

  size_t word_count() const { return words_.size(); }
  std::string_view name(Word word) const { return words_[word]; }
  // "<end>" if the text does not have it.
  Word find(std::string_view identifier) const;

  const std::vector<Stretch>& stretches() const { return stretches_; }
  const Stretch& stretch_of(uint32_t at) const;
  Span tokens_of(const Stretch& stretch) const;
  // As the markers spell them, without the quotes.
  const std::vector<std::string_view>& files() const { return files_; }
  uint32_t line(uint32_t at) const;
  // "file:line".
  std::string place(uint32_t at) const;

 private:
  class Lexer;
  struct Token {
    Word word;
    uint32_t offset;
    uint32_t length;
    uint32_t last;
  };
  size_t slot_of(std::string_view spelling) const;
  Word intern(std::string_view spelling);

  std::string_view text_;
  std::vector<Token> tokens_;
  std::vector<std::string_view> words_;
  std::vector<Word> slots_;  // an open hash table; a node-based one doubles the time to lex
  std::vector<Stretch> stretches_;
  std::vector<std::string_view> files_;
};

}  // namespace km
