// A recursive-descent parser for PEP 508. A marker becomes a tree: `or` joins chains of `and`,
// which join comparisons or markers in parentheses. The depth is limited, since the text may come
// from any wheel. Names of extras are normalised while parsing, so that evaluating compares them as
// they are.
#include "pypack/pep508.hpp"

#include "base/utf8.hpp"

namespace km {
namespace {

constexpr int kMaxNesting = 100;

bool is_name_separator(char c) { return c == '-' || c == '_' || c == '.'; }
bool is_name_char(char c) { return is_word_char(c) || is_name_separator(c); }

// Each method first skips blanks, and takes nothing more when it fails.
class Scanner {
 public:
  explicit Scanner(std::string_view text) : rest_(trim(text)) {}

  bool at_end() { return skip_blanks().empty(); }

  bool take(std::string_view symbol) {
    if (!skip_blanks().starts_with(symbol)) return false;
    rest_.remove_prefix(symbol.size());
    return true;
  }

  bool take_word(std::string_view word) {
    Scanner ahead = *this;
    if (ahead.name() != word) return false;
    *this = ahead;
    return true;
  }

  std::string_view name() {
    skip_blanks();
    return front(std::find_if_not(rest_.begin(), rest_.end(), is_name_char) - rest_.begin());
  }

  std::string_view until(std::string_view stops) {
    return front(skip_blanks().find_first_of(stops));
  }

  std::optional<std::string_view> quoted() {
    if (!starts_with_any(skip_blanks(), {"'", "\""})) return std::nullopt;
    const size_t end = rest_.find(rest_[0], 1);
    if (end == rest_.npos) return std::nullopt;
    return front(end + 1).substr(1, end - 1);
  }

 private:
  std::string_view skip_blanks() {
    front(rest_.find_first_not_of(" \t"));
    return rest_;
  }

  std::string_view front(size_t count) {
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  std::string_view rest_;
};

// A line break inside a requirement would start a new header in METADATA.
bool is_one_line(std::string_view text) {
  text = trim(text);
  return std::none_of(text.begin(), text.end(), [](char c) { return c != '\t' && is_control(c); });
}

bool holds_version(std::string_view variable) {
  return is_one_of(variable, {"python_version", "python_full_version", "implementation_version",
                              "platform_release"});
}

bool holds_names(const Marker::Operand& operand) {
  return operand.is_variable && is_one_of(operand.text, {"extra", "extras", "dependency_groups"});
}

std::optional<Marker::Operand> parse_operand(Scanner& text) {
  if (const auto literal = text.quoted()) return Marker::Operand{std::string(*literal)};
  Marker::Operand operand{std::string(text.name()), true};
  if (is_one_of(operand.text, {"os.name", "sys.platform", "platform.version", "platform.machine",
                               "platform.python_implementation"})) {
    operand.text = replace_all(operand.text, ".", "_");
  }
  if (operand.text == "python_implementation") operand.text = "platform_python_implementation";
  const bool known =
      holds_version(operand.text) || holds_names(operand) ||
      is_one_of(operand.text,
                {"os_name", "sys_platform", "platform_system", "platform_version",
                 "platform_machine", "platform_python_implementation", "implementation_name"});
  return known ? std::optional(operand) : std::nullopt;
}

std::string parse_operator(Scanner& text) {
  for (const char* op : {"===", "==", "~=", "!=", "<=", ">=", "<", ">"}) {
    if (text.take(op)) return op;
  }
  if (text.take_word("in")) return "in";
  return text.take_word("not") && text.take_word("in") ? "not in" : "";
}

std::optional<Marker> parse_comparison(Scanner& text) {
  auto left = parse_operand(text);
  const std::string op = parse_operator(text);
  auto right = parse_operand(text);
  if (!left || op.empty() || !right) return std::nullopt;
  if (holds_names(*left) && !right->is_variable) right->text = canonical_name(right->text);
  if (holds_names(*right) && !left->is_variable) left->text = canonical_name(left->text);
  return Marker{op, *left, *right};
}

std::optional<Marker> parse_chain(Scanner& text, const std::string& op, int depth);

std::optional<Marker> parse_atom(Scanner& text, int depth) {
  if (!text.take("(")) return parse_comparison(text);
  if (depth >= kMaxNesting) return std::nullopt;
  auto inner = parse_chain(text, "or", depth + 1);
  if (!text.take(")")) return std::nullopt;
  return inner;
}

std::optional<Marker> parse_chain(Scanner& text, const std::string& op, int depth) {
  Marker chain{op};
  do {
    auto part = op == "or" ? parse_chain(text, "and", depth) : parse_atom(text, depth);
    if (!part) return std::nullopt;
    chain.parts.push_back(std::move(*part));
  } while (text.take_word(op));
  if (chain.parts.size() == 1) return std::move(chain.parts[0]);
  return chain;
}

std::string format_operand(const Marker::Operand& operand) {
  if (operand.is_variable) return operand.text;
  const char quote = has(operand.text, "\"") ? '\'' : '"';
  return quote + operand.text + quote;
}

bool compare(const std::string& left, const std::string& op, const std::string& right,
             bool as_versions) {
  if (const auto specifier = as_versions ? Specifier::parse(op + right) : std::nullopt) {
    if (specifier->op == "===") return lower(left) == lower(specifier->text);
    const auto version = PyVersion::parse(left);
    return version && specifier->contains(*version);
  }
  if (op == "in" || op == "not in") return has(right, left) == (op == "in");
  if (op == "!=") return left != right;
  return is_one_of(op, {"==", "<=", ">="}) && left == right;
}

bool evaluate_comparison(const Marker& marker, const MarkerEnvironment& environment) {
  const Marker::Operand& variable = marker.left.is_variable ? marker.left : marker.right;
  const Marker::Operand& other = marker.left.is_variable ? marker.right : marker.left;
  const auto with_value = [&](const std::string& value) {
    const bool as_versions = holds_version(variable.text);
    return marker.left.is_variable ? compare(value, marker.op, other.text, as_versions)
                                   : compare(other.text, marker.op, value, as_versions);
  };
  if (!variable.is_variable) return compare(marker.left.text, marker.op, marker.right.text, false);
  if (!holds_names(variable)) {
    const auto found = environment.values.find(variable.text);
    return with_value(found == environment.values.end() ? "" : found->second);
  }
  Strings names =
      variable.text == "dependency_groups" ? environment.dependency_groups : environment.extras;
  for (std::string& name : names) name = canonical_name(name);
  if (variable.text != "extra") {
    return !marker.left.is_variable && marker.op == (contains(names, other.text) ? "in" : "not in");
  }
  if (names.empty()) names.emplace_back();
  return marker.op == "!=" || marker.op == "not in"
             ? std::all_of(names.begin(), names.end(), with_value)
             : std::any_of(names.begin(), names.end(), with_value);
}

bool parse_extras(Scanner& text, Strings& extras) {
  if (!text.take("[") || text.take("]")) return true;
  do {
    if (!is_valid_name(extras.emplace_back(text.name()))) return false;
  } while (text.take(","));
  return text.take("]");
}

std::optional<SpecifierSet> parse_specifiers(Scanner& text) {
  const bool enclosed = text.take("(");
  const std::string_view list = text.until(";)");
  if (enclosed && !text.take(")")) return std::nullopt;
  // Only the last place in the list may be empty.
  const std::string packed = join(split(list, " \t"), "");
  if (packed.starts_with(',') || has(packed, ",,")) return std::nullopt;
  return SpecifierSet::parse(list);
}

}  // namespace

bool is_valid_name(std::string_view name) {
  return !name.empty() && std::all_of(name.begin(), name.end(), is_name_char) &&
         !is_name_separator(name.front()) && !is_name_separator(name.back());
}

std::string canonical_name(std::string_view name) {
  std::string result;
  for (const char c : lower(name)) {
    if (!is_name_separator(c)) {
      result += c;
    } else if (!result.ends_with('-')) {
      result += '-';
    }
  }
  return result;
}

std::string escaped_name(std::string_view name) {
  return replace_all(canonical_name(name), "-", "_");
}

MarkerEnvironment MarkerEnvironment::cpython(std::string_view python, std::string_view cpu,
                                             std::string_view os) {
  Strings numbers = split(python, ".");
  numbers.resize(3, "0");
  const bool windows = os == "windows";
  const std::string_view windows_cpu = cpu == "aarch64" ? "ARM64" : "AMD64";
  return {{{"implementation_name", "cpython"},
           {"implementation_version", join(numbers, ".")},
           {"os_name", windows ? "nt" : "posix"},
           {"platform_machine", std::string(windows ? windows_cpu : cpu)},
           {"platform_python_implementation", "CPython"},
           {"platform_system", windows ? "Windows" : "Linux"},
           {"python_full_version", join(numbers, ".")},
           {"python_version", numbers[0] + "." + numbers[1]},
           {"sys_platform", windows ? "win32" : "linux"}}};
}

std::optional<Marker> Marker::parse(std::string_view written) {
  Scanner text(written);
  auto marker = parse_chain(text, "or", 0);
  if (!is_one_line(written) || !text.at_end()) return std::nullopt;
  return marker;
}

Marker Marker::both(Marker first, Marker second) {
  return {.op = "and", .parts = {std::move(first), std::move(second)}};
}

Marker Marker::for_extra(std::string_view name) {
  return {"==", {"extra", true}, {canonical_name(name)}};
}

std::string Marker::str() const {
  if (parts.empty()) return format_operand(left) + " " + op + " " + format_operand(right);
  Strings texts;
  for (const Marker& part : parts) {
    texts.push_back(op == "and" && part.op == "or" ? "(" + part.str() + ")" : part.str());
  }
  return join(texts, " " + op + " ");
}

bool Marker::evaluate(const MarkerEnvironment& environment) const {
  if (parts.empty()) return evaluate_comparison(*this, environment);
  const auto holds = [&](const Marker& part) { return part.evaluate(environment); };
  return op == "and" ? std::all_of(parts.begin(), parts.end(), holds)
                     : std::any_of(parts.begin(), parts.end(), holds);
}

std::optional<Requirement> Requirement::parse(std::string_view written) {
  Scanner text(written);
  Requirement requirement{std::string(text.name())};
  if (!is_one_line(written) || !is_valid_name(requirement.name) ||
      !parse_extras(text, requirement.extras)) {
    return std::nullopt;
  }
  if (text.take("@")) {
    requirement.url = text.until(" \t");
    if (requirement.url.empty()) return std::nullopt;
  } else if (auto specifiers = parse_specifiers(text)) {
    requirement.specifiers = std::move(*specifiers);
  } else {
    return std::nullopt;
  }
  if (text.take(";")) {
    requirement.marker = parse_chain(text, "or", 0);
    if (!requirement.marker) return std::nullopt;
  }
  if (!text.at_end()) return std::nullopt;
  return requirement;
}

std::string Requirement::str() const {
  std::string text = name;
  if (!extras.empty()) text += "[" + join(extras, ",") + "]";
  text += url.empty() ? specifiers.str() : " @ " + url;
  if (marker) text += (url.empty() ? "; " : " ; ") + marker->str();
  return text;
}

Requirement Requirement::when(Marker condition) const {
  Requirement result = *this;
  result.marker = marker ? Marker::both(*marker, std::move(condition)) : std::move(condition);
  return result;
}

}  // namespace km
