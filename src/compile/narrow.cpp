#include "compile/narrow.hpp"

#include "compile/kept_tokens.hpp"
#include "formats/cxx_excerpt.hpp"

namespace km {
namespace {

using Kind = Declaration::Kind;

// Even if it is never called, a launch in it puts a kernel into the binary.
std::vector<bool> files_that_may_launch(const Tokens& tokens) {
  std::vector<bool> may;
  for (const std::string_view file : tokens.files()) may.push_back(!file.ends_with(".h"));
  for (const Stretch& stretch : tokens.stretches()) {
    if (tokens.holds(tokens.tokens_of(stretch), "<<<"_w)) may[stretch.file] = true;
  }
  return may;
}

}  // namespace

bool includes_framework(std::string_view preprocessed, const HeaderRoots& roots) {
  return std::ranges::any_of(roots.framework, [&](const std::string& root) {
    return has(preprocessed, "\n# 1 \"" + root);
  });
}

std::string narrow(std::string_view preprocessed, const HeaderRoots& roots) {
  if (!includes_framework(preprocessed, roots)) return std::string(preprocessed);
  const UnitText text(preprocessed, roots);
  const Tokens& tokens = text.tokens();
  const std::vector<bool> may_launch = files_that_may_launch(tokens);
  Reach reach(text, Reach::Purpose::whole_unit);
  for (uint32_t i = 0; i < text.size(); ++i) {
    const Declaration& d = text.declarations()[i];
    if (d.kind == Kind::scope) continue;
    const bool launches = !d.is_template && may_launch[tokens.stretch_of(d.span.begin).file];
    if (text.origin(i) != Origin::framework || acts_unused(text, d) || launches) reach.keep(i);
  }
  reach.finish();
  return excerpt_in_place(tokens, kept_tokens(text, reach, Tidiness::as_written));
}

}  // namespace km
