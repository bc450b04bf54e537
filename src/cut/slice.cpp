#include "cut/slice.hpp"

#include "base/error.hpp"
#include "cut/kept_tokens.hpp"
#include "cut/kernel_uses.hpp"
#include "cut/launches.hpp"
#include "formats/cxx_excerpt.hpp"

namespace km {
namespace {

using Kind = Declaration::Kind;
using Purpose = Reach::Purpose;

bool is_root(const UnitText& text, uint32_t index) {
  const Declaration& d = text[index];
  if (d.kind == Kind::scope || d.kind == Kind::pragma) return false;
  if (d.kind == Kind::unknown || text.origin(index) == Origin::toolkit) return true;
  if (text.origin(index) != Origin::project) return d.on_device && text.acts_unused(index);
  // Unused device code too, since its errors are the user's. The list has every instantiation.
  return is_kernel_use(text, index) ||
         (d.on_device && !(d.is_kernel && d.kind == Kind::instantiation));
}

// A slice lacks the operator headers that the tensor class is built on. It would be little quicker
// than the narrowed unit anyway.
void refuse_tensors(const UnitText& text, const Reach& reach) {
  const Spaces at = text.enter({kGlobal}, text.tokens().find("at"));
  for (uint32_t index : text.named(text.tokens().find("Tensor"))) {
    if (!reach.kept(index) || text[index].kind != Kind::type || text[index].body.empty() ||
        !contains(at, text.space(index))) {
      continue;
    }
    Strings chain;
    for (; reach.cause(index) != index && text.origin(index) != Origin::project;
         index = reach.cause(index)) {
      chain.push_back(text.describe(index));
    }
    throw Error(fmt::format("its device code leads to at::Tensor, from {}{}", text.describe(index),
                            chain.size() > 1 ? " through " + chain.back() : ""));
  }
}

// Whether the project's device code asks where it stands, itself or by a default argument.
bool asks_for_place(const UnitText& text, const Reach& reach) {
  const Tokens& tokens = text.tokens();
  std::vector<bool> asks(tokens.word_count());
  for (const char* name : {"__builtin_LINE", "__builtin_COLUMN", "__builtin_FILE",
                           "__builtin_source_location", "source_location"})
    asks[tokens.find(name)] = true;
  for (uint32_t i = 0; i < text.size(); ++i) {
    const bool own = text.origin(i) == Origin::project;
    const Span span = own ? text[i].span : text[i].parameters;
    for (uint32_t at = span.begin; reach.kept(i) && at < span.end; ++at) {
      if (!asks[tokens[at]]) continue;
      if (own) return true;
      asks[text.name(i)] = true;
    }
  }
  return false;
}

}  // namespace

Slice slice(std::string_view preprocessed, const HeaderRoots& roots, const NvccStub& stub,
            bool in_place) {
  const WithKernelUses with_uses(preprocessed, roots, stub);
  const UnitText& text = with_uses.text();
  const Tokens& tokens = text.tokens();
  Reach reach(text, Purpose::device_code);
  for (uint32_t i = 0; i < text.size(); ++i) {
    if (is_root(text, i)) reach.keep(i);
  }
  reach.finish();
  refuse_tensors(text, reach);

  const std::vector<bool> kept = kept_tokens(text, reach, Tidiness::tidy);
  if (in_place || asks_for_place(text, reach))
    return {excerpt_in_place(tokens, kept), "", describe_launches(text, reach)};
  auto [packed, places] = excerpt_packed(
      tokens, kept, [&](uint32_t file) { return text.origin_of_file(file) == Origin::project; });
  return {std::move(packed), std::move(places), describe_launches(text, reach)};
}

}  // namespace km
