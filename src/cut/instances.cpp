#include "cut/instances.hpp"

#include <unordered_map>

#include "base/error.hpp"

namespace km {
namespace {

using Kind = Declaration::Kind;

// `T x(y);` is read as a function, so `values` has the names that cannot begin a parameter.
bool is_device_variable(const UnitText& text, const Declaration& d,
                        const std::vector<bool>& values) {
  if (!d.on_device || d.is_kernel || d.is_member()) return false;
  if (d.kind == Kind::unknown) return text.tokens()[d.span.end - 1] == ";"_w;
  if (d.kind != Kind::function) return d.kind == Kind::variable;
  return d.body.empty() && text.tokens()[d.names[0] + 1] == "("_w &&
         values[text.tokens()[d.names[0] + 2]];
}

// Marks the functions that lookup by argument seeks for a call in an operand that is not evaluated.
void note_probes(const Tokens& tokens, Span span, std::vector<bool>& probed) {
  const auto is_object = [&](Word name) {
    for (uint32_t at = span.begin; at < span.end; ++at) {
      if (tokens[at] == name && tokens[at + 1] != "("_w) return true;
    }
    return false;
  };
  for (uint32_t at = span.begin, end = 0; at < span.end; ++at) {
    const Word word = tokens[at];
    if (tokens[at + 1] == "("_w && (is_typeof(word) || word == "sizeof"_w || word == "noexcept"_w))
      end = std::max(end, tokens.after(at + 1));
    if (word == "requires"_w) end = span.end;
    const Word before = tokens[at - 1];
    if (at < end && is_identifier(word) && !probed[word] && tokens[at + 1] == "("_w &&
        tokens[at + 2] != ")"_w && before != "::"_w && before != "."_w && before != "->"_w)
      probed[word] = !is_object(word);
  }
}

}  // namespace

std::vector<bool> find_launchers(const UnitText& text) {
  const Tokens& tokens = text.tokens();
  std::vector<bool> launchers(text.size());
  std::vector<bool> values(tokens.word_count());
  std::unordered_map<Word, uint32_t> announced;  // the first declaration of a template with no body
  for (uint32_t i = 0; i < text.size(); ++i) {
    const Declaration& d = text[i];
    if (d.kind == Kind::variable) values[text.name(i)] = true;
    if (d.is_template && d.body.empty()) announced.try_emplace(text.name(i), i);
    const bool variables = d.is_template && is_device_variable(text, d, values);
    // No compiler would see an instance missing. Constant ones are too common in CCCL to refuse.
    if (variables && (!d.is_constexpr || d.kind == Kind::unknown))
      throw Error(fmt::format("{} is a template of device variables", text.describe(i)));
    launchers[i] = variables || (d.is_kernel && d.is_template);
  }
  // Only forwards from where a name is declared, or common names would spread over everything.
  std::vector<bool> launches;
  std::vector<std::vector<Word>> begins(text.size());
  for (bool again = true; std::exchange(again, false);) {
    launches.assign(tokens.word_count(), false);
    for (uint32_t i = 0; i < text.size(); ++i) {
      const Declaration& d = text[i];
      launchers[i] = launchers[i] || text.spells_any(d.span, launches);
      for (const Word name : begins[i]) launches[name] = true;
      // Using a plain function instantiates no more than its definition has.
      if (!launchers[i] || (!d.is_template && d.kind == Kind::function && !d.is_deduced)) continue;
      for (const uint32_t name : d.names) launches[tokens[name]] = is_identifier(tokens[name]);
      const auto first = announced.find(text.name(i));
      if (first == announced.end() || first->second >= i || !launches[first->first] ||
          (text.space(first->second) != text.space(i) && !d.is_qualified()))
        continue;
      begins[first->second].push_back(first->first);
      announced.erase(first);
      again = true;
    }
  }
  return launchers;
}

void require_no_late_answers(const UnitText& text) {
  const Tokens& tokens = text.tokens();
  std::vector<bool> probed(tokens.word_count());
  std::vector<bool> functions(tokens.word_count());
  std::unordered_map<Word, Space> incomplete;
  for (uint32_t i = 0; i < text.size(); i = text.after(i)) {
    const Declaration& d = text[i];
    const Word name = text.name(i);
    const auto open = incomplete.find(name);
    const bool completes = d.kind == Kind::type && !d.body.empty() && open != incomplete.end() &&
                           (open->second == text.space(i) || d.is_qualified());
    if (d.kind == Kind::function && !d.is_qualified()) functions[name] = true;
    if (text.is_own(i)) {
      // Lookup by argument finds what a using-declaration brings, too.
      const bool answers = std::ranges::any_of(d.names, [&](uint32_t at) {
        return probed[tokens[at]] &&
               (d.kind == Kind::function || (d.kind == Kind::using_name && functions[tokens[at]]));
      });
      if ((completes && !d.is_specialisation) || answers)
        throw Error(
            fmt::format("a library may ask about {} before it is declared", text.describe(i)));
      continue;
    }
    if (completes) incomplete.erase(open);
    if (d.kind == Kind::type && d.body.empty() && !d.is_template)
      incomplete.try_emplace(name, text.space(i));
    if (d.is_template) note_probes(tokens, d.span, probed);
  }
}

bool declares_unnamed_type(const UnitText& text, uint32_t declaration) {
  const Tokens& tokens = text.tokens();
  const Declaration& d = text[declaration];
  if (d.is_member() || d.is_template || d.kind == Kind::function) return false;
  for (uint32_t at = d.span.begin; at < d.span.end; ++at) {
    const Word word = tokens[at];
    if (word == "["_w && tokens[at + 1] != "["_w && !is_identifier(tokens[at - 1]) &&
        !closes_group(tokens[at - 1]) && tokens[at - 1] != "["_w)
      return true;
    if (word != "enum"_w && word != "struct"_w && word != "union"_w && word != "class"_w) continue;
    while (takes_group(tokens[at + 1])) at = tokens.after(at + 2) - 1;
    return tokens[at + 1] == "{"_w || tokens[at + 1] == ":"_w;
  }
  return false;
}

}  // namespace km
