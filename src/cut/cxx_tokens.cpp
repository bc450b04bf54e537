#include "cut/cxx_tokens.hpp"

#include <unordered_map>

#include "base/error.hpp"

namespace km {
namespace {

constexpr size_t kLargestText = size_t{1} << 31;

constexpr auto kInWord = [] {
  std::array<bool, 256> table{};
  for (size_t c = 0; c < table.size(); ++c) {
    table[c] = (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') ||
               c == '_' || c == '$' || c == '\\' || c >= 0x80;
  }
  return table;
}();

bool in_word(char c) { return kInWord[static_cast<unsigned char>(c)]; }

// For each character that is a token by itself.
constexpr auto kSingles = [] {
  std::array<Word, 256> table{};
  table.fill("<operator>"_w);
  for (Word word = "("_w; word <= "<<<"_w; ++word) {
    if (kFixedWords[word].size() == 1) table[static_cast<size_t>(kFixedWords[word][0])] = word;
  }
  return table;
}();

}  // namespace

class Tokens::Lexer {
 public:
  explicit Lexer(Tokens& tokens) : out_(tokens), text_(tokens.text_) {}

  void run() {
    out_.files_.emplace_back();
    out_.stretches_.emplace_back();
    while (at_ < text_.size()) {
      const char c = text_[at_];
      if (static_cast<unsigned char>(c) <= ' ') {
        ++at_;
      } else if (is_digit(c)) {
        number();
      } else if (in_word(c)) {
        word();
      } else if (c == '"' || c == '\'') {
        add("<literal>"_w, end_of_quoted(at_));
      } else if (c == '#' && (at_ == 0 || text_[at_ - 1] == '\n')) {
        directive();
      } else {
        punctuator(c);
      }
    }
    out_.stretches_.back().end = static_cast<uint32_t>(text_.size());
    if (!open_.empty()) fail(open_.back(), "is never closed");
  }

 private:
  char peek(size_t at) const { return at < text_.size() ? text_[at] : '\0'; }
  size_t end_of_line(size_t from) const { return std::min(text_.find('\n', from), text_.size()); }

  [[noreturn]] void fail(uint32_t token, std::string_view problem) const {
    throw Error(fmt::format("`{}` at {} {}", out_.spelling(token), out_.place(token), problem));
  }

  void add(Word word, size_t end) {
    out_.tokens_.push_back(
        {word, static_cast<uint32_t>(at_), static_cast<uint32_t>(end - at_), out_.size()});
    at_ = end;
  }

  void number() {
    size_t end = at_;
    while (in_word(peek(end)) || peek(end) == '.' || (peek(end) == '\'' && in_word(peek(end + 1))))
      ++end;
    add("<literal>"_w, end);
  }

  size_t end_of_quoted(size_t quote) const {
    size_t end = quote + 1;
    while (end < text_.size() && text_[end] != text_[quote] && text_[end] != '\n') {
      end += text_[end] == '\\' ? 2 : 1;
    }
    return std::min(end + 1, text_.size());
  }

  size_t end_of_raw(size_t quote) const {
    const size_t open = text_.find('(', quote);
    const std::string close = fmt::format("){}\"", text_.substr(quote + 1, open - quote - 1));
    const size_t end = text_.find(close, open);
    return end == std::string_view::npos ? text_.size() : end + close.size();
  }

  void word() {
    size_t end = at_;
    while (in_word(peek(end))) ++end;
    const std::string_view spelling = text_.substr(at_, end - at_);
    if (peek(end) == '"' && is_one_of(spelling, {"R", "LR", "uR", "UR", "u8R"})) {
      return add("<literal>"_w, end_of_raw(end));
    }
    add(out_.intern(spelling), end);
  }

  // ">>" stays two tokens, since it may close two lists of template arguments.
  void punctuator(char c) {
    const char next = peek(at_ + 1);
    const char third = peek(at_ + 2);
    if (c == ':' && next == ':') return add("::"_w, at_ + 2);
    if (c == '-' && next == '>') return add("->"_w, at_ + 2);
    if (c == '&' && next == '&') return add("&&"_w, at_ + 2);
    if (c == '|' && next == '|') return add("||"_w, at_ + 2);
    if (c == '.' && next == '.' && third == '.') return add("..."_w, at_ + 3);
    if (c == '<' && next == '<' && third == '<') return add("<<<"_w, at_ + 3);
    if (c == '<' && ((next == '=' && third == '>') || (next == '<' && third == '=')))
      return add("<operator>"_w, at_ + 3);
    if ((c == '<' && next == '<') || (c == '-' && next == '-') ||
        (next == '=' && has("<>=!+-/%^|", std::string_view(&c, 1)))) {
      return add("<operator>"_w, at_ + 2);
    }
    if (c == '<' && (next == '%' || (next == ':' && third != ':'))) {
      add("<operator>"_w, at_ + 2);
      fail(out_.size() - 1, "is a digraph");
    }
    // With -C, comments survive.
    if (c == '/' && (next == '/' || next == '*')) {
      at_ = next == '/' ? end_of_line(at_) : std::min(text_.find("*/", at_ + 2), text_.size()) + 2;
      return;
    }
    const Word word = kSingles[static_cast<unsigned char>(c)];
    add(word, at_ + 1);
    pair_up(word, out_.size() - 1);
  }

  void pair_up(Word word, uint32_t token) {
    if (opens_group(word)) return open_.push_back(token);
    if (!closes_group(word)) return;
    if (open_.empty() || out_[open_.back()] != word - 1) fail(token, "closes nothing");
    out_.tokens_[open_.back()].last = token;
    open_.pop_back();
  }

  // A line marker is `# 12 "file" flags`.
  void directive() {
    const size_t end = end_of_line(at_);
    if (peek(at_ + 1) != ' ' || !is_digit(peek(at_ + 2))) return add("<pragma>"_w, end);
    const std::string_view marker = text_.substr(at_, end - at_);
    const size_t open = marker.find('"');
    const size_t close = marker.rfind('"');
    if (open == close) return add("<pragma>"_w, end);
    Stretch stretch{
        .begin = static_cast<uint32_t>(std::min(end + 1, text_.size())),
        .first_token = out_.size(),
        .line = static_cast<uint32_t>(parse_number(marker.substr(2, open - 3)).value_or(1)),
        .system = marker.substr(close + 1)};
    if (starts_with_any(stretch.system, {" 1", " 2"})) {
      stretch.move = stretch.system[1] == '1' ? Stretch::Move::enters : Stretch::Move::returns;
      stretch.system.remove_prefix(2);
    }
    const std::string_view file = marker.substr(open + 1, close - open - 1);
    const auto [known, fresh] = file_ids_.try_emplace(file, out_.files_.size());
    if (fresh) out_.files_.push_back(file);
    stretch.file = known->second;
    out_.stretches_.back().end = static_cast<uint32_t>(at_);
    out_.stretches_.push_back(stretch);
    at_ = end;
  }

  Tokens& out_;
  std::string_view text_;
  size_t at_ = 0;
  std::vector<uint32_t> open_;
  std::unordered_map<std::string_view, uint32_t> file_ids_;
};

Tokens::Tokens(std::string_view text) : text_(text), slots_(size_t{1} << 12) {
  if (text.size() >= kLargestText) throw Error("its preprocessed text is over 2 GiB");
  for (const std::string_view word : kFixedWords) intern(word);
  tokens_.reserve(text.size() / 5);
  Lexer(*this).run();
}

size_t Tokens::slot_of(std::string_view spelling) const {
  size_t slot = std::hash<std::string_view>{}(spelling) & (slots_.size() - 1);
  while (slots_[slot] != 0 && words_[slots_[slot]] != spelling)
    slot = (slot + 1) & (slots_.size() - 1);
  return slot;
}

Word Tokens::find(std::string_view identifier) const { return slots_[slot_of(identifier)]; }

Word Tokens::intern(std::string_view spelling) {
  Word& slot = slots_[slot_of(spelling)];
  if (slot != 0) return slot;
  const Word word = slot = static_cast<Word>(words_.size());
  words_.push_back(spelling);
  if (words_.size() * 2 > slots_.size()) {
    slots_.assign(slots_.size() * 4, 0);
    for (Word known = 1; known <= word; ++known) slots_[slot_of(words_[known])] = known;
  }
  return word;
}

bool Tokens::holds(Span span, Word word) const {
  return std::any_of(tokens_.begin() + span.begin, tokens_.begin() + span.end,
                     [&](const Token& token) { return token.word == word; });
}

const Stretch& Tokens::stretch_of(uint32_t at) const {
  return std::ranges::upper_bound(stretches_, at, {}, &Stretch::first_token)[-1];
}

Span Tokens::tokens_of(const Stretch& stretch) const {
  return {stretch.first_token, &stretch == &stretches_.back() ? size() : (&stretch)[1].first_token};
}

uint32_t Tokens::line(uint32_t at) const {
  const Stretch& stretch = stretch_of(at);
  const std::string_view before = text_.substr(stretch.begin, offset(at) - stretch.begin);
  return stretch.line + static_cast<uint32_t>(std::ranges::count(before, '\n'));
}

std::string Tokens::place(uint32_t at) const {
  return fmt::format("{}:{}", files_[stretch_of(at).file], line(at));
}

}  // namespace km
