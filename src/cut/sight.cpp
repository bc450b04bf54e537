#include "cut/sight.hpp"

namespace km {
namespace {

// The last name of `using namespace a::b;` or `namespace c = a::b;`.
Word target_of(const Tokens& tokens, uint32_t at) {
  while (tokens[at] != ";"_w && !closes(tokens[at])) at = tokens.after(at);
  return tokens[at - 1];
}

}  // namespace

Sight::Sight(const UnitText& text) : text_(text) {
  const Tokens& tokens = text.tokens();
  const auto& namespaces = text.namespaces();
  follow_directives();
  for (Space space = 0; space < namespaces.size(); ++space)
    around_.push_back(space == kGlobal ? within_[space]
                                       : within_[space] | around_[namespaces[space].parent]);
  around_below_ = around_;
  for (Space space = 0; space < namespaces.size(); ++space) below_.push_back(only(space));
  for (auto space = static_cast<Space>(namespaces.size() - 1); space != kGlobal; --space) {
    below_[namespaces[space].parent] |= below_[space];
    around_below_[namespaces[space].parent] |= around_below_[space];
  }
  // It may hold a namespace with using-directives that are not known here.
  for (uint32_t i = 0; i < text.size(); ++i) {
    blind_ = blind_ || (text[i].kind == Declaration::Kind::unknown &&
                        tokens.holds(text[i].span, "namespace"_w));
  }
}

void Sight::follow_directives() {
  const Tokens& tokens = text_.tokens();
  for (Space space = 0; space < text_.namespaces().size(); ++space) within_.push_back(only(space));
  std::vector<std::pair<Space, Word>> uses;
  for (uint32_t i = 0; i < text_.size(); ++i) {
    const Declaration& d = text_[i];
    if (d.kind == Declaration::Kind::directive && d.names.empty())
      uses.emplace_back(text_.space(i), target_of(tokens, d.span.begin));
  }
  // A function can have aliases too.
  std::vector<std::pair<Word, Word>> aliases;
  for (uint32_t at = 0; at < tokens.size(); ++at) {
    if (tokens[at] == "namespace"_w && tokens[at + 2] == "="_w)
      aliases.emplace_back(tokens[at + 1], target_of(tokens, at));
  }
  for (bool grew = true; grew;) {
    grew = false;
    const auto add = [&](Spaces& spaces, const Spaces& more) {
      grew = grew || (more & ~spaces).any();
      spaces |= more;
    };
    for (const auto& [name, space] : text_.namespace_names()) add(named_[name], within_[space]);
    for (const auto& [name, target] : aliases) add(named_[name], named(target));
    for (const auto& [space, target] : uses) add(within_[space], named(target));
  }
}

Spaces Sight::named(Word word) const {
  const auto found = named_.find(word);
  return found == named_.end() ? Spaces() : found->second;
}

Spaces Sight::from(uint32_t declaration) const {
  const Tokens& tokens = text_.tokens();
  const Declaration& d = text_[declaration];
  // Its body may have a using-directive.
  if (blind_ || d.kind == Declaration::Kind::unknown || tokens.holds(d.span, "namespace"_w))
    return ~Spaces();
  // After the name in `void a::f(T)`, lookup starts in `a`.
  if (d.is_friend && d.is_qualified()) return ~Spaces();
  const bool elsewhere = text_[text_.top(declaration)].is_qualified();
  return (elsewhere ? around_below_ : around_)[text_.space(declaration)];
}

Spaces Sight::homes(uint32_t declaration) const {
  const Space space = text_.space(declaration);
  return text_[text_.top(declaration)].is_qualified() ? below_[space] : only(space);
}

Spaces Sight::of(uint32_t token, const Spaces& around) const {
  const Tokens& tokens = text_.tokens();
  if (blind_) return ~Spaces();
  const uint32_t before = token - (tokens[token - 1] == "template"_w ? 2 : 1);
  // What precedes the colons may also be a keyword, as in `return ::x`.
  if (tokens[before] == "::"_w) return within_[kGlobal] | named(tokens[before - 1]);
  // After a keyword or a bracket, an arrow may begin a return type.
  const bool member =
      tokens[before] == "."_w || (tokens[before] == "->"_w && is_identifier(tokens[before - 1]));
  return member && tokens[token + 1] != "::"_w && tokens[token + 1] != "<"_w ? Spaces() : around;
}

}  // namespace km
