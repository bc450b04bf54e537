#include "cut/narrow.hpp"

#include "cut/kept_tokens.hpp"
#include "cut/side_effects.hpp"
#include "formats/cxx_excerpt.hpp"

namespace km {

bool includes_framework(std::string_view preprocessed, const HeaderRoots& roots) {
  return std::ranges::any_of(roots.framework, [&](const std::string& root) {
    return has(preprocessed, "\n# 1 \"" + root);
  });
}

std::string narrow(std::string_view preprocessed, const HeaderRoots& roots) {
  if (!includes_framework(preprocessed, roots)) return std::string(preprocessed);
  const UnitText text(preprocessed, roots);
  const Tokens& tokens = text.tokens();

  Reach reach(text, Reach::Purpose::whole_unit);
  for (uint32_t i = 0; i < text.size(); ++i) {
    if (text[i].kind == Declaration::Kind::scope) continue;
    if (text.origin(i) != Origin::framework || text.acts_unused(i)) reach.keep(i);
  }
  for (const uint32_t index : may_instantiate_with_effect(text)) reach.keep(index);
  reach.finish();
  return excerpt_in_place(tokens, kept_tokens(text, reach, Tidiness::as_written));
}

}  // namespace km
