#include "package/card_template.hpp"

#include "base/error.hpp"
#include "base/utf8.hpp"

namespace km {
namespace {

bool is_true(const Value& value) {
  if (value.type() == Value::Type::list) return !value.items().empty();
  if (value.type() == Value::Type::boolean) return value.boolean_or(false);
  if (value.type() == Value::Type::integer) return value.integer() != 0;
  return value && !value.string().empty();
}

std::string text_of(const Value& value) {
  if (value.type() == Value::Type::list) return join(value.strings(), ", ");
  if (value.type() == Value::Type::boolean) return value.boolean_or(false) ? "true" : "false";
  if (value.type() == Value::Type::integer) return std::to_string(value.integer());
  return value.string_or("");
}

class Renderer {
 public:
  Renderer(std::string_view text, const Value& variables, std::string file)
      : text_(text), file_(std::move(file)), scope_(variables.entries()) {}

  std::string render() {
    if (const Strings tag = block(true); !tag.empty())
      fail(fmt::format("`{}` ends nothing", tag[0]));
    return output_;
  }

 private:
  [[noreturn]] void fail(std::string_view problem) const {
    throw InputError(
        fmt::format("{}:{}: {}", file_, std::count(text_.begin(), text_.begin() + tag_, '\n') + 1,
                    problem),
        "a card may use {{ name }}, {{ name[0] }}, {% if %}, {% elif %}, {% else %} and {% for %}");
  }

  // An unknown name is empty, as in Jinja.
  Value evaluate(const std::string& expression) const {
    const size_t bracket = expression.find('[');
    const std::string name = expression.substr(0, bracket);
    const auto index = parse_number(
        expression.ends_with(']') ? expression.substr(bracket + 1, expression.size() - bracket - 2)
                                  : "");
    if (name.empty() || !std::ranges::all_of(name, is_word_char) ||
        (name != expression && !index)) {
      fail(fmt::format("cannot evaluate `{}`", expression));
    }
    const auto found = std::find_if(scope_.rbegin(), scope_.rend(),
                                    [&](const Value& value) { return value.key() == name; });
    if (found == scope_.rend()) return {};
    if (!index) return *found;
    const uint64_t at = index.value_or(0);
    return found->type() == Value::Type::list && at < found->items().size() ? found->items()[at]
                                                                            : Value();
  }

  // Takes the tag at `at_` and returns its words.
  Strings take_tag(char kind) {
    tag_ = at_;
    const size_t end = text_.find(kind == '{' ? "}}" : std::string{kind, '}'}, at_ + 2);
    if (end == std::string_view::npos) fail("this tag is not closed");
    std::string_view body = text_.substr(at_ + 2, end - at_ - 2);
    at_ = end + 2;
    if (body.starts_with('-')) {
      body.remove_prefix(1);
      output_.erase(output_.find_last_not_of(" \t\n") + 1);
    }
    if (body.ends_with('-')) {
      body.remove_suffix(1);
      at_ = std::min(text_.find_first_not_of(" \t\n", at_), text_.size());
    } else if (kind != '{' && text_.substr(at_).starts_with('\n')) {
      ++at_;
    }
    return split(body, " \t\n");
  }

  // Renders up to a tag that continues or ends an enclosing block, and returns that tag's words.
  Strings block(bool live) {
    while (at_ < text_.size()) {
      const std::string_view rest = text_.substr(at_);
      if (!starts_with_any(rest, {"{{", "{%", "{#"})) {
        if (live) output_ += rest[0];
        ++at_;
        continue;
      }
      Strings words = take_tag(rest[1]);
      if (rest[1] == '{') {
        const Value value = evaluate(join(words, " "));
        if (live) output_ += text_of(value);
      } else if (rest[1] == '%') {
        if (words.empty()) fail("this tag is empty");
        if (is_one_of(words[0], {"elif", "else", "endif", "endfor"})) return words;
        if (++depth_ > 32) fail("blocks are nested too deeply");
        if (words[0] == "if") {
          branch(words, live);
        } else {
          loop(words, live);
        }
        --depth_;
      }
    }
    return {};
  }

  void branch(Strings words, bool live) {
    while (!words.empty() && is_one_of(words[0], {"if", "elif", "else"})) {
      const bool negated = words.size() > 1 && words[1] == "not";
      const bool holds =
          words[0] == "else" ||
          is_true(evaluate(join({words.begin() + (negated ? 2 : 1), words.end()}, " "))) != negated;
      words = block(live && holds);
      live = live && !holds;
    }
    if (words != Strings{"endif"}) fail("an `if` has no `endif`");
  }

  void loop(const Strings& words, bool live) {
    if (words.size() != 4 || words[0] != "for" || words[2] != "in") {
      fail(fmt::format("cannot follow `{}`", join(words, " ")));
    }
    const Value list = evaluate(words[3]);
    const size_t body = at_;
    if (block(false) != Strings{"endfor"}) fail("a `for` has no `endfor`");
    if (!live || list.type() != Value::Type::list) return;
    for (const Value& item : list.items()) {
      scope_.push_back(Value::table().set(words[1], item).find(words[1]));
      at_ = body;
      block(true);
      scope_.pop_back();
    }
  }

  std::string_view text_;
  std::string file_;
  std::vector<Value> scope_;
  std::string output_;
  size_t at_ = 0;
  size_t tag_ = 0;
  int depth_ = 0;
};

}  // namespace

std::string render_template(std::string_view text, const Value& variables,
                            const std::string& file) {
  const std::string plain = replace_all(text, "\r\n", "\n");
  return Renderer(plain, variables, file).render();
}

}  // namespace km
