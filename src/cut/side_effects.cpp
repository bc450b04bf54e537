#include "cut/side_effects.hpp"

#include <set>
#include <utility>

namespace km {
namespace {

using Kind = Declaration::Kind;

// The toolkit's templates launch kernels under too many names to follow. But only a header that is
// meant for nvcc can use them, and Torch calls those .cuh.
std::vector<bool> files_that_may_launch(const Tokens& tokens) {
  std::vector<bool> may;
  for (const std::string_view file : tokens.files()) may.push_back(!file.ends_with(".h"));
  for (const Stretch& stretch : tokens.stretches()) {
    if (tokens.holds(tokens.tokens_of(stretch), "<<<"_w)) may[stretch.file] = true;
  }
  return may;
}

bool is_generic(const UnitText& text, uint32_t index) {
  const Declaration& d = text[index];
  return d.is_template || (d.is_member() && text[d.owner].is_template);
}

// The name of the template that it makes a kernel of, or a variable that is no constant.
Word template_with_effect(const UnitText& text, uint32_t index) {
  const Declaration& d = text[index];
  if (!d.is_template) return 0;
  if (d.kind == Kind::variable && !d.is_constexpr && !d.is_extern)
    return text.class_of(index) != 0 ? text.class_of(index) : text.name(index);
  return d.initialises_member || d.is_kernel ? text.name(index) : 0;
}

}  // namespace

std::vector<uint32_t> may_instantiate_with_effect(const UnitText& text) {
  const Tokens& tokens = text.tokens();
  const std::vector<bool> may_launch = files_that_may_launch(tokens);
  std::vector<uint32_t> framework;
  std::vector<bool> has_effect(tokens.word_count());
  bool grown = false;
  std::set<uint32_t> found;
  for (uint32_t i = 0; i < text.size(); ++i) {
    const Declaration& d = text[i];
    if (text.origin(i) != Origin::framework || d.kind == Kind::scope) continue;
    framework.push_back(i);
    if (const Word word = template_with_effect(text, i); word != 0) grown = has_effect[word] = true;
    if (!is_generic(text, i) && may_launch[tokens.stretch_of(d.span.begin).file]) found.insert(i);
  }
  // A template that names one passes the effect on to whatever instantiates it.
  while (std::exchange(grown, false)) {
    for (const uint32_t i : framework) {
      const Declaration& d = text[i];
      bool names_one = false;
      for (uint32_t at = d.span.begin; at < d.span.end && !names_one; ++at)
        names_one = has_effect[tokens[at]];
      if (!names_one) continue;
      if (!is_generic(text, i) && d.kind != Kind::alias && d.kind != Kind::using_name) {
        found.insert(i);
      } else if (const Word word = text.name(i); is_identifier(word) && !has_effect[word]) {
        grown = has_effect[word] = true;
      }
    }
  }
  return {found.begin(), found.end()};
}

}  // namespace km
