#include "cut/unit_text.hpp"

#include <map>

namespace km {
namespace {

uint64_t mix(uint64_t hash, std::string_view text) {
  return (hash + 1) * 0x9E3779B97F4A7C15U ^ std::hash<std::string_view>{}(text);
}

}  // namespace

UnitText::UnitText(std::string_view text, const std::string& library)
    : tokens_(text), declarations_(outline(tokens_)) {
  find_namespaces();
  find_libraries(library);
}

void UnitText::find_namespaces() {
  std::map<std::pair<Space, Word>, Space> children;
  opened_.resize(size());
  for (uint32_t i = 0; i < size(); ++i) {
    if (declarations_[i].kind != Declaration::Kind::scope) continue;
    Space inner = space(i);
    for (const uint32_t name : declarations_[i].names) {
      // Only its first opening must say that it is inline.
      const bool is_inline =
          tokens_[name - 1] == "inline"_w || tokens_[declarations_[i].span.begin] == "inline"_w;
      const auto [child, fresh] =
          children.try_emplace({inner, tokens_[name]}, is_inline ? inner : namespaces_.size());
      if (fresh && !is_inline) {
        namespaces_.push_back({inner, tokens_[name]});
        path_hashes_.push_back(mix(path_hashes_[inner], tokens_.spelling(name)));
      }
      inner = child->second;
      if (fresh) namespace_names_.emplace_back(tokens_[name], inner);
    }
    opened_[i] = inner;
  }
}

// A macro of a system header marks its expansion as system text too, so what counts is how a file
// was entered.
void UnitText::find_libraries(const std::string& library) {
  const std::vector<Stretch>& stretches = tokens_.stretches();
  std::vector<bool> open_files{false};
  std::vector<bool> in_system_file(tokens_.size());
  // The first marker names the source, and a later one returns to it after the forced includes.
  constexpr uint32_t kSourceFile = 1;
  bool past_first = false;
  bool in_source = false;
  // The compiler looks up names in the toolkit's forced headers by itself.
  const auto& files = tokens_.files();
  const auto runtime = std::ranges::find_if(
      files, [](std::string_view file) { return file.ends_with("/cuda_runtime.h"); });
  const std::string_view toolkit =
      runtime == files.end() ? "" : runtime->substr(0, runtime->rfind('/') + 1);
  for (const Stretch& stretch : stretches) {
    if (stretch.move == Stretch::Move::enters) {
      open_files.push_back(!stretch.system.empty() ||
                           (!library.empty() && files[stretch.file].starts_with(library)));
    }
    if (stretch.move == Stretch::Move::returns && open_files.size() > 1) open_files.pop_back();
    const Span span = tokens_.tokens_of(stretch);
    in_source = in_source || (open_files.size() == 1 && !span.empty()) ||
                (stretch.file == kSourceFile && past_first);
    past_first = past_first || stretch.file > kSourceFile;
    if (!in_source) prelude_end_ = span.end;
    std::fill(in_system_file.begin() + span.begin, in_system_file.begin() + span.end,
              open_files.back() && (in_source || !files[stretch.file].starts_with(toolkit)));
  }
  for (const Declaration& d : declarations_) {
    const auto end = in_system_file.begin() + d.span.end;
    in_library_.push_back(std::find(in_system_file.begin() + d.span.begin, end, false) == end);
  }
}

Word UnitText::name(uint32_t declaration) const {
  const std::vector<uint32_t>& names = declarations_[declaration].names;
  return names.empty() ? "<end>"_w : tokens_[names[0]];
}

uint32_t UnitText::top(uint32_t declaration) const {
  const Declaration& d = declarations_[declaration];
  return d.is_member() ? d.owner : declaration;
}

uint32_t UnitText::after(uint32_t declaration) const {
  uint32_t next = declaration + 1;
  while (next < size() && declarations_[next].owner == declaration) ++next;
  return next;
}

Space UnitText::space(uint32_t declaration) const {
  const uint32_t scope = declarations_[declaration].scope;
  return scope == Declaration::kNone ? kGlobal : opened_[scope];
}

bool UnitText::in_prelude(uint32_t declaration) const {
  return declarations_[declaration].span.end <= prelude_end_ && !in_library(declaration);
}

bool UnitText::in_unnamed_namespace(uint32_t declaration) const {
  for (uint32_t at = declaration; (at = declarations_[at].scope) != Declaration::kNone;) {
    const Declaration& scope = declarations_[at];
    if (scope.names.empty() && tokens_[scope.span.begin] != "extern"_w) return true;
  }
  return false;
}

uint64_t UnitText::print_of(uint32_t declaration, uint32_t end_token) const {
  const uint32_t begin = tokens_.offset(declarations_[declaration].span.begin);
  const size_t end = tokens_.offset(end_token - 1) + tokens_.spelling(end_token - 1).size();
  return mix(mix(path_hashes_[space(declaration)], tokens_.name(name(top(declaration)))),
             tokens_.text().substr(begin, end - begin));
}

uint64_t UnitText::fingerprint(uint32_t declaration) const {
  return print_of(declaration, declarations_[declaration].span.end);
}

uint64_t UnitText::head_print(uint32_t declaration) const {
  const Declaration& d = declarations_[declaration];
  return print_of(declaration, d.body.empty() || d.kind == Declaration::Kind::scope
                                   ? d.span.end
                                   : d.body.begin + 1);
}

uint32_t UnitText::declaration_at(uint32_t token) const {
  const auto begin = [](const Declaration& d) { return d.span.begin; };
  const auto next = std::ranges::upper_bound(declarations_, token, {}, begin);
  const auto index = static_cast<uint32_t>(next - declarations_.begin() - 1);
  return token < declarations_[index].span.end ? index : top(index);
}

bool UnitText::spells_any(Span span, const std::vector<bool>& words) const {
  for (uint32_t at = span.begin; at < span.end; ++at) {
    if (words[tokens_[at]]) return true;
  }
  return false;
}

std::string UnitText::describe(uint32_t declaration) const {
  const Declaration& d = declarations_[declaration];
  if (d.names.empty()) return "a declaration at " + tokens_.place(d.span.begin);
  return fmt::format("`{}` ({})", tokens_.spelling(d.names[0]), tokens_.place(d.names[0]));
}

}  // namespace km
