#include "cut/launchers.hpp"

namespace km {

std::vector<bool> find_launchers(const UnitText& text) {
  const Tokens& tokens = text.tokens();
  std::vector<bool> launchers(text.size());
  std::vector<bool> launches(tokens.word_count());
  // One pass, since what is used has mostly been defined. Common names would spread backwards.
  for (uint32_t i = 0; i < text.size(); ++i) {
    const Declaration& d = text[i];
    if (!(d.is_kernel && d.is_template) && !text.spells_any(d.span, launches)) continue;
    launchers[i] = true;
    // Using a plain function instantiates no more than its definition has.
    if (!d.is_template && d.kind == Declaration::Kind::function && !d.is_deduced) continue;
    for (const uint32_t name : d.names) launches[tokens[name]] = is_identifier(tokens[name]);
  }
  return launchers;
}

}  // namespace km
