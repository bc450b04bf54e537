#include "compile/slice.hpp"

#include <set>

#include "base/error.hpp"
#include "base/hash.hpp"
#include "compile/kept_tokens.hpp"
#include "compile/kernel_uses.hpp"
#include "formats/cxx_excerpt.hpp"
#include "formats/cxx_shapes.hpp"

namespace km {
namespace {

using Kind = Declaration::Kind;
using Purpose = Reach::Purpose;

bool is_use(const UnitText& text, const Declaration& d) {
  return !d.names.empty() && text.tokens().spelling(d.names[0]).starts_with(kUsesPrefix);
}

bool is_root(const UnitText& text, uint32_t index) {
  const Declaration& d = text[index];
  if (d.kind == Kind::scope || d.kind == Kind::pragma) return false;
  if (d.kind == Kind::unknown || text.origin(index) == Origin::toolkit) return true;
  if (text.origin(index) != Origin::project) return d.on_device && text.acts_unused(index);
  // Unused device code too, since its errors are the user's. The list has every instantiation.
  return is_use(text, d) || (d.on_device && !(d.is_kernel && d.kind == Kind::instantiation));
}

// A slice lacks the operator headers that the tensor class is built on. It would be little quicker
// than the narrowed unit anyway.
void refuse_tensors(const UnitText& text, const Reach& reach) {
  const Spaces at = text.enter({kGlobal}, text.tokens().find("at"));
  for (uint32_t index : text.named(text.tokens().find("Tensor"))) {
    if (!reach.kept(index) || text[index].kind != Kind::type ||
        text[index].body.empty() || !contains(at, text.space(index))) {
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
  for (const char* name : {"__builtin_LINE", "__builtin_COLUMN", "__builtin_FILE", "__builtin_source_location", "source_location"})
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

// Without its member functions, which have their own, and without what only a GPU runs.
std::string digest(const UnitText& text, uint32_t index) {
  const Tokens& tokens = text.tokens();
  const Span hidden = device_body(tokens, text[index]);
  std::string spelled;
  uint32_t member = index + 1;
  for (uint32_t at = text[index].span.begin; at < text[index].span.end;) {
    if (member < text.size() && text[member].owner == index && at == text[member].span.begin) {
      at = text[member++].span.end;
    } else if (!hidden.empty() && at == hidden.begin) {
      at = hidden.end;
    } else if (text[index].is_kernel && tokens[at] == "__attribute__"_w) {
      at = tokens.after(at + 1);
    } else {
      spelled.append(tokens.spelling(at++)).push_back(' ');
    }
  }
  return sha256(spelled).substr(0, 24);
}

std::string launches(const UnitText& text, const Reach& device) {
  Reach host(text, Purpose::launches);
  for (uint32_t i = 0; i < text.size(); ++i) {
    const Declaration& d = text[i];
    if (text.origin(i) != Origin::project || d.kind == Kind::scope || is_use(text, d)) continue;
    // Whatever the slice lacks must be as in the lead, whose full pass has compiled it.
    const bool host_function = d.kind == Kind::function && !d.on_device && !d.is_constexpr;
    const bool lacking = !device.kept(i) && d.kind != Kind::pragma && d.kind != Kind::directive;
    if (host_function || lacking || text.tokens().holds(d.span, "<<<"_w)) host.keep(i);
  }
  host.finish();
  std::string lines;
  for (uint32_t i = 0; i < text.size(); ++i) {
    const Declaration& d = text[i];
    // Host code cannot call it, so its name was met by chance.
    const bool device_only = !d.on_host && !d.is_kernel && !device_body(text.tokens(), d).empty();
    if (host.kept(i) && text.origin(i) >= Origin::framework && !device_only)
      lines += fmt::format("{} {}\n", digest(text, i), text.describe(i));
  }
  return lines;
}

}  // namespace

Slice slice(std::string_view preprocessed, const HeaderRoots& roots, const NvccStub& stub,
            bool in_place) {
  const std::string with_uses = with_kernel_uses(preprocessed, roots, stub);
  const UnitText text(with_uses, roots);
  const Tokens& tokens = text.tokens();
  Reach reach(text, Purpose::device_code);
  for (uint32_t i = 0; i < text.size(); ++i) {
    if (is_root(text, i)) reach.keep(i);
  }
  reach.finish();
  refuse_tensors(text, reach);

  const std::vector<bool> kept = kept_tokens(text, reach, Tidiness::tidy);
  if (in_place || asks_for_place(text, reach))
    return {excerpt_in_place(tokens, kept), "", launches(text, reach)};
  auto [packed, places] = excerpt_packed(
      tokens, kept, [&](uint32_t file) { return text.origin_of_file(file) == Origin::project; });
  return {std::move(packed), std::move(places), launches(text, reach)};
}

void require_same_launches(std::string_view lead, std::string_view other) {
  const auto digest_of = [](std::string_view line) { return line.substr(0, line.find(' ')); };
  for (const auto& [these, those] : {std::pair{other, lead}, {lead, other}}) {
    std::set<std::string_view> known;
    for (const std::string_view line : lines(those)) known.insert(digest_of(line));
    for (const std::string_view line : lines(these)) {
      if (known.contains(digest_of(line))) continue;
      throw Error(fmt::format("host code depends on {}, which differs from the lead arch's",
                              line.substr(line.find(' ') + 1)));
    }
  }
}

}  // namespace km
