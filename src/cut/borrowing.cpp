#include "cut/borrowing.hpp"

#include <map>
#include <set>
#include <span>
#include <unordered_set>

#include "base/error.hpp"
#include "cut/cxx_tokens.hpp"

namespace km {
namespace {

constexpr uint32_t kProbeLine = 1'000'000;
constexpr uint32_t kRunLine = 2'000'000;
constexpr std::string_view kOperatorFolder = "ATen/ops/";
constexpr std::string_view kExportMacro = "TORCH_API";

using Names = std::set<std::string>;

// The header of `#include <header>`, or empty.
std::string included_by(std::string_view line) {
  const Strings words = split(line, " <>\r");
  const bool plain = words.size() == 2 && words[0] == "#include" && has(line, "<");
  return plain ? words[1] : "";
}

// All that an operator's header, with those that it includes, can depend on.
struct Reliance {
  Strings names;
  Names headers;  // other than operators'
  // It may change the preprocessor's state, or seems to use other macros, so every pass reads it.
  bool is_unusual = false;
};

class OperatorHeaders {
 public:
  explicit OperatorHeaders(const ReadHeader& read) : read_(read) {}

  void add(const std::string& header, Reliance& to, int depth = 0) const {
    const auto text = depth < 4 ? read_(header) : std::nullopt;
    to.is_unusual |= !text || has_any(*text, {"\\\n", "\\\r", "??", "%:"});
    if (to.is_unusual) return;
    const Tokens tokens(*text);
    to.is_unusual = tokens.stretches().size() > 1;
    std::vector<bool> seen(tokens.word_count());
    for (uint32_t at = 0; at < tokens.size(); ++at) {
      const std::string_view word = tokens.spelling(at);
      if (word[0] == '#') {
        add_directive(word, to, depth);
      } else if (tokens[at] >= "__attribute__"_w && !seen[tokens[at]]) {
        seen[tokens[at]] = true;
        to.names.emplace_back(word);
        to.is_unusual |= has(word, "_") && lower(word) != word && word != kExportMacro &&
                         std::ranges::none_of(word, [](char c) { return c >= 'a' && c <= 'z'; });
      }
    }
  }

 private:
  void add_directive(std::string_view line, Reliance& to, int depth) const {
    const std::string header = included_by(line);
    if (header.starts_with(kOperatorFolder)) return add(header, to, depth + 1);
    if (!header.empty()) return void(to.headers.insert(header));
    const Strings words = split(line.substr(0, line.find("//")), " \t\r()!&|");
    if (is_one_of(words[0], {"#if", "#ifdef", "#ifndef"})) {
      for (const std::string& word : std::span(words).subspan(1)) {
        to.is_unusual |= !std::ranges::all_of(word, is_word_char) || is_digit(word[0]);
        to.names.push_back(word);
      }
    } else if (words != Strings{"#pragma", "once"}) {
      to.is_unusual |= !is_one_of(words[0], {"#else", "#endif", "#error"}) || has(line, "/*");
    }
  }

  const ReadHeader& read_;
};

std::string probe_for(const std::unordered_set<std::string>& names, const Names& headers) {
  std::string probe;
  for (const std::string& header : headers) probe += fmt::format("#include <{}>\n", header);
  for (const std::string& name : Names(names.begin(), names.end())) {
    // The preprocessor takes these for operators.
    if (!is_one_of(name, {kExportMacro, "defined", "and", "and_eq", "bitand", "bitor", "compl",
                          "not", "not_eq", "or", "or_eq", "xor", "xor_eq"})) {
      probe += fmt::format("#ifdef {}\n0\n#endif\n", name);
    }
  }
  return fmt::format("{}{}\n", probe, kExportMacro);
}

// Steps through a preprocessed text, from one line marker to the next.
class Reader {
 public:
  enum class Part { own, probe, run, end };

  explicit Reader(std::string_view text) : rest_(text) { next(); }

  Part part() const { return part_; }
  std::string_view file() const { return file_; }
  bool enters() const { return enters_; }
  // By the folder of the list that was last seen, since the project's own may have such a name.
  bool in_operator() const { return !folder_.empty() && file_.starts_with(folder_); }
  bool enters_operator() const { return enters_ && has(file_, kOperatorFolder); }
  std::string_view marker() const { return marker_; }
  std::string_view text() const { return text_; }
  void add_words(Strings& to) const { append(to, split(text_, " \t\n")); }

  // A marker is `# 12 "file" flags`.
  void next() {
    if (rest_.empty()) return void(part_ = Part::end);
    marker_ = rest_.substr(0, rest_.find('\n'));
    const size_t end = std::min(rest_.find("\n# ", marker_.size()), rest_.size() - 1) + 1;
    text_ = rest_.substr(marker_.size(), end - marker_.size());
    rest_.remove_prefix(end);
    const size_t open = marker_.find('"');
    const size_t close = marker_.rfind('"');
    // A raw string may have such a line.
    if (open == close || open < 4) return void(enters_ = false);
    file_ = marker_.substr(open + 1, close - open - 1);
    enters_ = marker_.substr(close + 1).starts_with(" 1");
    for (const std::string_view list : kOperatorLists) {
      if (!file_.ends_with(list)) continue;
      const auto line = parse_number(marker_.substr(2, open - 3)).value_or(0);
      part_ = line >= kRunLine ? Part::run : line >= kProbeLine ? Part::probe : Part::own;
      folder_ = fmt::format("{}{}", file_.substr(0, file_.size() - list.size()), kOperatorFolder);
    }
  }

  // The answers of the next probe, after its label.
  Strings take_probe() {
    while (part_ == Part::own || part_ == Part::run) next();
    Strings answers;
    for (; part_ == Part::probe; next()) {
      if (enters_) throw Error(fmt::format("Torch's operator headers add the text of {}", file_));
      add_words(answers);
    }
    for (size_t i = 1; i < answers.size(); ++i) {
      if (std::ranges::any_of(answers[i], is_digit))
        throw Error("a macro changes Torch's operator headers");
    }
    return answers;
  }

 private:
  std::string_view rest_;
  std::string_view marker_;
  std::string_view text_;
  std::string_view file_;
  bool enters_ = false;
  Part part_ = Part::own;
  std::string folder_;
};

}  // namespace

std::string rewrite_operator_list(const std::string& name, const ReadHeader& read) {
  const std::string list = read(name).value_or("");
  const OperatorHeaders operators(read);
  std::string out;
  std::string includes;  // of the run so far
  std::unordered_set<std::string> names;
  Names headers;
  Names included;
  size_t number = 0;
  const auto end_run = [&] {
    if (includes.empty()) return;
    out += fmt::format("#line {}\n\"{}:{}\"\n{}#line {}\n#ifndef {}\n{}#endif\n#line {}\n",
                       kProbeLine, name, number, probe_for(names, headers), kRunLine,
                       kBorrowFlag + 2, includes, number);
    includes.clear();
    names.clear();
    headers.clear();
  };
  for (const std::string_view line : lines(list)) {
    ++number;
    const std::string header = included_by(line);
    Reliance own;
    if (header.starts_with(kOperatorFolder)) operators.add(header, own);
    // The first to include another header has that header's text inside its own.
    if (!own.names.empty() && !own.is_unusual && std::ranges::includes(included, own.headers)) {
      names.insert(own.names.begin(), own.names.end());
      headers.merge(own.headers);
      includes += fmt::format("{}\n", line);
    } else {
      end_run();
      included.merge(own.headers);
      out += fmt::format("{}\n", line);
    }
  }
  ++number;
  end_run();
  return out;
}

std::string with_borrowed_text(std::string_view pass, std::string_view lender) {
  using Part = Reader::Part;
  const auto require = [](bool holds) {
    if (!holds) throw Error("its archs read Torch's operator headers in different ways");
  };
  Reader own(pass);
  Reader lent(lender);
  std::string whole;
  whole.reserve(lender.size());
  std::vector<std::string_view> entered;
  std::unordered_set<std::string_view> borrowed;
  // A pass that skipped a header reads it when it is included again, which the lender does not.
  std::map<std::string_view, Strings> repeated;
  while (own.part() != Part::end) {
    if (own.part() == Part::probe) {
      require(own.take_probe() == lent.take_probe());
      while (own.part() == Part::run) own.next();
      for (; lent.part() == Part::run; lent.next()) {
        whole.append(lent.marker()).append(lent.text());
        if (!lent.enters()) continue;
        require(lent.in_operator());
        entered.push_back(*borrowed.insert(lent.file()).first);
      }
      continue;
    }
    if (borrowed.contains(own.file())) {
      whole.append(own.marker()).append("\n");
      own.add_words(repeated[own.file()]);
    } else {
      whole.append(own.marker()).append(own.text());
      if (own.enters_operator()) entered.push_back(own.file());
    }
    own.next();
  }

  // `#pragma once` has then acted alike in both.
  std::vector<std::string_view> wanted;
  std::map<std::string_view, Strings> first_read;
  for (Reader again(lender); again.part() != Part::end; again.next()) {
    if (again.enters_operator()) wanted.push_back(again.file());
    if (repeated.contains(again.file())) again.add_words(first_read[again.file()]);
  }
  require(entered == wanted && repeated == first_read);
  return whole;
}

}  // namespace km
