#include "cut/bodies.hpp"

namespace km {
namespace {

// A function runs on the device if any of its declarations says so, and a definition outside a
// class need not be the one that does.
class DeviceFunctions {
 public:
  DeviceFunctions(const UnitText& text, const Sight& sight) : text_(text), sight_(sight) {
    for (uint32_t i = 0; i < text.size(); ++i) {
      if (text[i].on_device && text[i].body.empty()) declared_[text.name(i)] |= only(text.space(i));
    }
  }

  bool may_be_one(uint32_t declaration) const {
    const Declaration& d = text_[declaration];
    if (d.on_device) return true;
    const auto found = declared_.find(text_.name(declaration));
    if (found == declared_.end() || (d.is_member() && !d.is_friend)) return false;
    return (found->second & sight_.homes(declaration)).any();
  }

 private:
  const UnitText& text_;
  const Sight& sight_;
  std::unordered_map<Word, Spaces> declared_;
};

// Their functions can be called by a template that does not know their names.
bool holds_generic_lambda_or_class(const Tokens& tokens, Span span) {
  for (uint32_t at = span.begin; at < span.end; ++at) {
    if ((tokens[at] == "struct"_w || tokens[at] == "class"_w) &&
        (tokens[at + 1] == "{"_w || tokens[at + 2] == "{"_w || tokens[at + 2] == ":"_w)) {
      return true;
    }
    if (tokens[at] != "]"_w) continue;
    uint32_t next = at + 1;
    while (tokens[next] == "__attribute__"_w) next = tokens.after(next + 1);
    if ((tokens[next] == "("_w && tokens.holds({next, tokens.after(next)}, "auto"_w)) ||
        (tokens[next] == "<"_w &&
         (tokens[next + 1] == "class"_w || tokens[next + 1] == "typename"_w ||
          is_builtin_type(tokens[next + 1])))) {
      return true;
    }
  }
  return false;
}

// A library's template may be all that uses a function of the unit. If that function is a template,
// the use instantiates it, with its kernels and its messages. If it, or a static member, is private
// to the unit, the compiler would call it unused.
bool templates_may_call_back(const UnitText& text, const std::vector<bool>& emptied,
                             const std::vector<bool>& launchers) {
  const Tokens& tokens = text.tokens();
  std::vector<bool> spelled(tokens.word_count());
  for (uint32_t i = 0; i < text.size(); ++i) {
    if (!emptied[i] || !text[i].is_template) continue;
    for (uint32_t at = text[i].body.begin; at < text[i].body.end; ++at) spelled[tokens[at]] = true;
  }
  for (uint32_t i = 0; i < text.size(); ++i) {
    const Declaration& d = text[i];
    if (text.in_prelude(i) || (text.in_library(i) && !launchers[i]) || (d.on_device && !d.on_host))
      continue;
    if (d.kind == Declaration::Kind::unknown) return true;
    if (d.kind == Declaration::Kind::variable && holds_generic_lambda_or_class(tokens, d.span))
      return true;
    if (d.kind == Declaration::Kind::type && text.in_unnamed_namespace(i) &&
        tokens.holds(d.body, "static"_w))
      return true;
    if (d.kind != Declaration::Kind::function) continue;
    const bool is_private =
        text.in_unnamed_namespace(i) || (d.is_static && !d.is_inline && !d.is_member());
    if ((d.is_template || is_private) && (d.is_special || d.is_virtual || spelled[text.name(i)]))
      return true;
    if (holds_generic_lambda_or_class(tokens, d.body)) return true;
  }
  return false;
}

}  // namespace

std::vector<bool> bodies_to_empty(const UnitText& text, const Sight& sight,
                                  const std::vector<bool>& fixed,
                                  const std::vector<bool>& launchers, bool same_as_host) {
  const Tokens& tokens = text.tokens();
  const DeviceFunctions device(text, sight);
  std::vector<bool> emptied(text.size());
  for (uint32_t i = 0; i < text.size(); ++i) {
    const Declaration& d = text[i];
    if (fixed[i] || launchers[i] || d.kind != Declaration::Kind::function || d.is_constexpr ||
        d.is_deduced || device.may_be_one(i)) {
      continue;
    }
    // CUDA asks whether a constructor is empty. A longer stand-in would move the code after it.
    if (d.body.end - d.body.begin <= 2 ||
        tokens.offset(d.body.end - 1) - tokens.offset(d.body.begin) < kEmptiedBody.size()) {
      continue;
    }
    // A constructor outside its class goes as a whole, so it must declare nothing new.
    emptied[i] = !d.is_constructor || d.is_member() ||
                 !(d.is_specialisation || tokens.holds({d.heads.end, d.body.begin}, "="_w));
  }
  if (!same_as_host || templates_may_call_back(text, emptied, launchers)) {
    for (uint32_t i = 0; i < text.size(); ++i) emptied[i] = emptied[i] && !text[i].is_template;
  }
  return emptied;
}

}  // namespace km
