#include "cut/kept_tokens.hpp"

#include <set>

namespace km {
namespace {

using Kind = Declaration::Kind;

// Namespaces that must be opened where they first were: a directive may name them before anything
// in them is kept, and cicc emits kernels and variables in the order of their namespaces.
std::vector<bool> fixed_spaces(const UnitText& text, const Reach& reach) {
  std::vector<bool> fixed(text.space_count());
  const auto fix = [&](Space space) {
    for (; !fixed[space]; space = text.parent(space)) fixed[space] = true;
  };
  for (Space space = 0; space < text.space_count(); ++space) {
    if (reach.in_directive(space)) fix(space);
  }
  for (uint32_t i = 0; i < text.size(); ++i) {
    const Declaration& d = text[i];
    const bool inlined =
        d.kind == Kind::function && !d.is_kernel && text.origin(i) != Origin::project;
    if (reach.kept(i) && d.on_device && !inlined) fix(text.space(i));
  }
  return fixed;
}

}  // namespace

std::vector<bool> kept_tokens(const UnitText& text, const Reach& reach, Tidiness tidiness) {
  const Tokens& tokens = text.tokens();
  std::vector<bool> kept(tokens.size());
  const auto set = [&](Span span, bool value) {
    std::fill(kept.begin() + span.begin, kept.begin() + span.end, value);
  };
  const auto keep_scopes = [&](uint32_t scope) {
    for (; scope != Declaration::kNone && !kept[text[scope].span.begin];
         scope = text[scope].scope) {
      set(text[scope].span, true);
      set(text[scope].body, true);
    }
  };
  const bool tidy = tidiness == Tidiness::tidy;
  const std::vector<bool> fixed = tidy ? fixed_spaces(text, reach) : std::vector<bool>();
  std::set<std::pair<Space, Word>> opened;
  for (uint32_t i = 0; i < text.size(); ++i) {
    const Declaration& d = text[i];
    if (d.kind == Kind::scope) {
      // The first opening creates a namespace, and says whether it is inline.
      const Word name = d.names.empty() ? 0 : tokens[d.names.back()];
      const Space space = text.space(i);
      if ((name != 0 || d.is_static) && opened.emplace(space, name).second &&
          (!tidy || (reach.in_use(space) && (d.is_inline || fixed[space])))) {
        keep_scopes(i);
      }
    } else if (d.kind == Kind::pragma) {
      set(d.span,
          !tidy || !starts_with_any(tokens.spelling(d.span.begin),
                                    {"#pragma GCC diagnostic", "#pragma clang diagnostic"}));
    } else {
      const bool needed = reach.kept(i) || reach.outlined(i);
      set(d.span, needed);
      if (needed) keep_scopes(d.scope);
      // Their effect outlasts the declaration that they are in.
      for (uint32_t at = d.span.begin;
           !needed && text.origin(i) == Origin::project && at < d.span.end; ++at) {
        kept[at] = tokens[at] == "<pragma>"_w && has_any(tokens.spelling(at), {"nv_diag", " pack"});
      }
      if (!reach.kept(i) && d.head_end != 0) set({d.head_end, d.span.end - 1}, false);
    }
  }
  return kept;
}

}  // namespace km
