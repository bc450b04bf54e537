#include "verify/ptx_parts.hpp"

#include <span>

#include "base/hash.hpp"

namespace km {
namespace {

using PtxTokens = std::vector<std::string_view>;
using Statement = std::span<const std::string_view>;

bool in_word(char c) { return is_word_char(c) || c == '$' || c == '.' || c == '%'; }

// Ends of lines are tokens too, since some directives have no other end.
PtxTokens tokenize(std::string_view text) {
  PtxTokens tokens;
  while (!text.empty()) {
    size_t length = 1;
    if (text.starts_with("//")) {
      length = std::min(text.find('\n'), text.size());
    } else if (text[0] == '"') {
      length = std::min(text.find('"', 1), text.size() - 1) + 1;
    } else if (in_word(text[0])) {
      while (length < text.size() && in_word(text[length])) ++length;
    }
    if (!starts_with_any(text, {"//", " ", "\t", "\r"})) tokens.push_back(text.substr(0, length));
    text.remove_prefix(length);
  }
  return tokens;
}

// Those outside all braces.
std::vector<Statement> statements(const PtxTokens& tokens) {
  std::vector<Statement> all;
  for (size_t start = 0, end = 0; start < tokens.size(); start = end) {
    end = start + 1;
    if (tokens[start] == "\n") continue;
    const bool one_line =
        is_one_of(tokens[start], {".version", ".target", ".address_size", ".file"});
    bool initialised = false;
    for (int depth = 0; end < tokens.size();) {
      const std::string_view token = tokens[end++];
      initialised = initialised || (token == "=" && depth == 0);
      depth += token == "{" ? 1 : token == "}" ? -1 : 0;
      if (one_line ? token == "\n"
                   : depth == 0 && (token == ";" || (token == "}" && !initialised))) {
        break;
      }
    }
    all.push_back(Statement(tokens).subspan(start, end - start));
  }
  return all;
}

// The first identifier outside parentheses.
std::string_view declared_name(Statement statement) {
  int depth = 0;
  for (const std::string_view token : statement) {
    depth += token == "(" ? 1 : token == ")" ? -1 : 0;
    if (depth == 0 && in_word(token[0]) && token[0] != '.' && !parse_number(token)) return token;
  }
  return {};
}

// "kernel", "function", "variable", or empty for a directive.
std::string_view noun_of(Statement statement) {
  for (const std::string_view token : statement) {
    if (token == ".entry") return "kernel";
    if (token == ".func") return "function";
    if (is_one_of(token, {".global", ".const", ".shared"})) return "variable";
    if (token[0] != '.') break;
  }
  return {};
}

class Ptx {
 public:
  explicit Ptx(std::string_view text)
      : text_(without_module_id(text)), tokens_(tokenize(text_)), statements_(statements(tokens_)) {
    for (const Statement statement : statements_) {
      if (statement.size() > 2 && statement[0] == ".file")
        files_[statement[1]] = fs::path(statement[2]).filename();
      if (is_strings(statement)) read_strings(statement);
      if (const auto name = declared_name(statement);
          noun_of(statement) == "variable" && is_numbered_literal(name)) {
        meanings_[name] = "literal";
        meanings_[name] = "literal " + sha256(spell(statement));
      }
    }
  }

  CodeParts parts(const std::set<std::string>& used_by_host) const {
    CodeParts all;
    for (const Statement statement : statements_) {
      // Their users spell these out.
      if (statement[0] == ".file" || is_strings(statement)) continue;
      const std::string noun(noun_of(statement));
      if (noun.empty()) {
        const std::string name(statement[statement[0] == ".section" && statement.size() > 1]);
        if (!describes_source(name)) all.insert({name, {"directive", name, spell(statement)}});
        continue;
      }
      const std::string name(declared_name(statement));
      if (meanings_.contains(name)) continue;
      // cicc declares a function ahead only where the order calls for it.
      const bool ahead = noun != "variable" && statement.back() == ";" && statement[0] != ".extern";
      const bool unused = noun == "variable" && !used_by_host.contains(name);
      all.insert({ahead ? name + ";" : name, {noun, name, spell(statement), ahead || unused}});
    }
    return all;
  }

 private:
  static bool is_strings(Statement statement) {
    return statement.size() > 1 && statement[0] == ".section" && statement[1] == ".debug_str";
  }

  // Labels, each with a list of numbers.
  void read_strings(Statement statement) {
    std::map<std::string_view, std::string> strings;
    std::string_view label;
    for (const std::string_view token : statement) {
      if (token[0] == '$') label = token;
      if (const auto byte = parse_number(token)) strings[label] += static_cast<char>(*byte);
    }
    for (const auto& [name, text] : strings) meanings_[name] = without_module_id(text);
  }

  std::string spell(Statement statement) const {
    std::string text;
    std::map<std::string_view, size_t> labels;
    std::string_view previous;
    for (const std::string_view token : statement) {
      if (token == "\n") continue;
      const auto& known = previous == ".loc" || previous == "inlined_at" ? files_ : meanings_;
      if (const auto found = known.find(token); found != known.end()) {
        text += found->second;
      } else if (starts_with_any(token, {"$L__", "__local_depot", "prototype_"})) {
        text += fmt::format("label{}", labels.try_emplace(token, labels.size()).first->second);
      } else {
        text += token;
      }
      text += ' ';
      previous = token;
    }
    return text;
  }

  std::string text_;
  PtxTokens tokens_;
  std::vector<Statement> statements_;
  std::map<std::string_view, std::string> files_;     // by number; --plain names other folders
  std::map<std::string_view, std::string> meanings_;  // of numbered names
};

}  // namespace

CodeParts ptx_parts(std::string_view ptx, const std::set<std::string>& used_by_host) {
  return Ptx(ptx).parts(used_by_host);
}

bool is_numbered_literal(std::string_view name) {
  return is_one_of(without_digits(name), {"$str", "$str$", "__unnamed_"});
}

bool describes_source(std::string_view section) {
  return has_any(section, {"debug_info", "debug_abbrev", "debug_pub", "debug_loc", "debug_ranges",
                           "debug_macinfo"});
}

}  // namespace km
