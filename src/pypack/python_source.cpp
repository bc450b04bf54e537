#include "pypack/python_source.hpp"

#include <utility>

namespace km {
namespace {

struct Token {
  enum class Kind { name, string, other };  // a name includes its dots
  Kind kind;
  std::string_view text;
  unsigned line;
};

using Statement = std::vector<Token>;

bool in_name(char c) {
  return is_word_char(c) || c == '.' || static_cast<unsigned char>(c) >= 0x80;
}

void add_imports(const Statement& tokens, bool top_level, PythonSource& source) {
  const bool from = tokens[0].text == "from";
  if (!from && tokens[0].text != "import") return;
  if (from && (tokens.size() < 4 || tokens[2].text != "import")) return;
  if (from && tokens[1].text != ".") {
    source.imports.push_back({std::string(tokens[1].text), tokens[0].line, top_level});
    return;
  }
  for (size_t i = from ? 3 : 1; i < tokens.size(); ++i) {
    if (tokens[i].kind != Token::Kind::name || !is_one_of(tokens[i - 1].text, {"import", ",", "("}))
      continue;
    source.imports.push_back(
        {fmt::format("{}{}", from ? "." : "", tokens[i].text), tokens[0].line, top_level});
  }
}

void add_calls(const Statement& tokens, PythonSource& source) {
  for (size_t i = 0; i + 3 < tokens.size(); ++i) {
    if (tokens[i].kind == Token::Kind::name && tokens[i + 1].text == "(" &&
        tokens[i + 2].kind == Token::Kind::string && is_one_of(tokens[i + 3].text, {",", ")"})) {
      source.calls.push_back(
          {std::string(tokens[i].text), std::string(tokens[i + 2].text), tokens[i].line});
    }
  }
}

// Also `a = b = "text"` and `a += ...`.
void add_assignments(const Statement& tokens, bool top_level, PythonSource& source) {
  size_t end = 0;
  while (end + 2 < tokens.size() && tokens[end].kind == Token::Kind::name &&
         is_one_of(tokens[end + 1].text, {"=", "+"}) &&
         (tokens[end + 1].text == "=") != (tokens[end + 2].text == "=")) {
    end += 2;
  }
  const bool plain =
      top_level && end + 1 == tokens.size() && tokens[end].kind == Token::Kind::string;
  for (size_t i = 0; i < end; i += 2) {
    source.assignments.push_back({std::string(tokens[i].text)});
    if (plain) source.assignments.back().text = tokens[end].text;
  }
}

class PythonScanner {
 public:
  explicit PythonScanner(std::string_view text) : text_(text) {}

  PythonSource run() {
    while (at_ < text_.size()) {
      const char c = text_[at_];
      if (c == '#') {
        at_ = text_.find('\n', at_);
      } else if (c == '\n') {
        end_line();
      } else if (c == '"' || c == '\'') {
        read_string();
      } else if (in_name(c)) {
        const size_t start = at_;
        while (at_ < text_.size() && in_name(text_[at_])) ++at_;
        add(Token::Kind::name, text_.substr(start, at_ - start));
      } else {
        read_other(c);
      }
    }
    end_statement();
    return std::move(source_);
  }

 private:
  void end_line() {
    ++line_;
    ++at_;
    if (std::exchange(continued_, false) || depth_ > 0) return;
    end_statement();
    indented_ = at_ < text_.size() && (text_[at_] == ' ' || text_[at_] == '\t');
  }

  void read_other(char c) {
    if (has("([{", {&c, 1})) ++depth_;
    if (has(")]}", {&c, 1}) && depth_ > 0) --depth_;
    if (c == '\\') {
      continued_ = true;
    } else if (c == ':' && statement_.size() == 1 && text_.substr(at_).starts_with(": str =")) {
      at_ += std::string_view(" str").size();
    } else if (depth_ == 0 && (c == ';' || c == ':')) {
      end_statement();
      indented_ = indented_ || c == ':';
    } else if (static_cast<unsigned char>(c) > ' ') {
      add(Token::Kind::other, text_.substr(at_, 1));
    }
    ++at_;
  }

  // A prefix, as of an f-string, has become a name before it, so such a string is no argument.
  void read_string() {
    const bool triple = text_.substr(at_, 3) == std::string(3, text_[at_]);
    const std::string_view quote = text_.substr(at_, triple ? 3 : 1);
    const size_t start = at_ += quote.size();
    while (at_ < text_.size() && !text_.substr(at_).starts_with(quote) &&
           (triple || text_[at_] != '\n')) {
      at_ += text_[at_] != '\\' ? 1 : text_.substr(at_).starts_with("\\\r\n") ? 3 : 2;
    }
    at_ = std::min(at_, text_.size());
    const std::string_view body = text_.substr(start, at_ - start);
    add(Token::Kind::string, body);
    line_ += std::ranges::count(body, '\n');
    if (text_.substr(at_).starts_with(quote)) at_ += quote.size();
  }

  // A table of data can be one statement of any length, and holds nothing of interest.
  void add(Token::Kind kind, std::string_view text) {
    constexpr size_t kLongest = 100'000;
    if (statement_.size() < kLongest) statement_.push_back({kind, text, line_});
  }

  void end_statement() {
    if (statement_.empty()) return;
    if (statement_[0].kind == Token::Kind::name) add_imports(statement_, !indented_, source_);
    add_calls(statement_, source_);
    add_assignments(statement_, !indented_, source_);
    statement_.clear();
  }

  std::string_view text_;
  size_t at_ = 0;
  unsigned line_ = 1;
  size_t depth_ = 0;
  bool indented_ = false;
  bool continued_ = false;
  Statement statement_;
  PythonSource source_;
};

}  // namespace

PythonSource scan_python(std::string_view text) { return PythonScanner(text).run(); }

}  // namespace km
