#include "cut/launches.hpp"

#include <unordered_set>

#include "base/error.hpp"
#include "cut/kernel_uses.hpp"

namespace km {
namespace {

using Kind = Declaration::Kind;

// Without its member functions, which have their own, and without what only a GPU runs.
size_t digest(const UnitText& text, uint32_t index) {
  const Tokens& tokens = text.tokens();
  const Declaration& d = text[index];
  const Span hidden = text.device_body(index);
  std::string spelled(tokens.name(d.is_member() ? text.name(d.owner) : 0));
  uint32_t member = index + 1;
  for (uint32_t at = d.span.begin; at < d.span.end;) {
    if (member < text.size() && text[member].owner == index && at == text[member].span.begin) {
      at = text[member++].span.end;
    } else if (!hidden.empty() && at == hidden.begin) {
      at = hidden.end;
    } else if (d.is_kernel && tokens[at] == "__attribute__"_w) {
      at = tokens.after(at + 1);
    } else {
      spelled.append(tokens.spelling(at++)).push_back(' ');
    }
  }
  return std::hash<std::string>{}(spelled);
}

bool is_root(const UnitText& text, const Reach& slice, uint32_t index) {
  const Declaration& d = text[index];
  if (text.origin(index) != Origin::project || d.kind == Kind::scope || d.kind == Kind::pragma ||
      d.kind == Kind::directive || is_kernel_use(text, index)) {
    return false;
  }
  // Whatever the slice lacks must be as in the lead, whose full pass has compiled it.
  return !slice.kept(index) || (d.kind == Kind::function && !d.on_device && !d.is_constexpr) ||
         text.tokens().holds(d.span, "<<<"_w) || text.names_device_template(index);
}

}  // namespace

std::string describe_launches(const UnitText& text, const Reach& slice) {
  Reach host(text, Reach::Purpose::launches);
  for (uint32_t i = 0; i < text.size(); ++i) {
    if (is_root(text, slice, i)) host.keep(i);
  }
  host.finish();
  std::string lines;
  for (uint32_t i = 0; i < text.size(); ++i) {
    const Declaration& d = text[i];
    if (text.origin(i) < Origin::framework || d.kind == Kind::scope) continue;
    // Host code cannot call it, so its name was met by chance.
    const bool device_only = !d.on_host && !d.is_kernel && !text.device_body(i).empty();
    lines += fmt::format("{:x}{}\n", digest(text, i),
                         host.kept(i) && !device_only ? " " + text.describe(i) : "");
  }
  return lines;
}

void require_same_launches(std::string_view lead, std::string_view other) {
  for (const auto& [these, those] : {std::pair{other, lead}, {lead, other}}) {
    std::unordered_set<std::string_view> known;
    for (const std::string_view line : lines(those)) known.insert(line.substr(0, line.find(' ')));
    for (const std::string_view line : lines(these)) {
      const size_t space = line.find(' ');
      if (space == std::string_view::npos || known.contains(line.substr(0, space))) continue;
      throw Error(fmt::format("host code depends on {}, which differs from the lead arch's",
                              line.substr(space + 1)));
    }
  }
}

}  // namespace km
