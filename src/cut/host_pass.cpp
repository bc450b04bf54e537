#include "cut/host_pass.hpp"

#include <cstring>
#include <unordered_map>

#include "base/error.hpp"

namespace km {
namespace {

using Kind = Declaration::Kind;

uint64_t print_of_name(std::string_view name) { return std::hash<std::string_view>{}(name); }

// For each name that the unit declares in a namespace, a hash of how.
std::unordered_map<Word, uint64_t> own_names(const UnitText& text) {
  std::unordered_map<Word, uint64_t> names;
  for (uint32_t i = 0; i < text.size(); i = text.after(i)) {
    if (!text.is_own(i) || text[i].kind == Kind::scope) continue;
    for (const uint32_t name : text[i].names) names[text.tokens()[name]] += text.head_print(i) * 3;
  }
  return names;
}

// Of all the unit's own text but the bodies that only the device runs.
uint64_t print_of_own_code(const UnitText& text) {
  uint64_t print = 0;
  for (uint32_t i = 0; i < text.size(); i = text.after(i)) {
    if (!text.is_own(i)) continue;
    const Declaration& d = text[i];
    const bool opaque =
        d.kind == Kind::function && d.on_device && !d.on_host && !d.is_constexpr && !d.is_deduced;
    print = print * 31 + (opaque ? text.head_print(i) : text.fingerprint(i));
  }
  return ~print;
}

}  // namespace

std::string HostPass::digest(const UnitText& host) {
  std::vector<uint64_t> prints{print_of_own_code(host)};
  for (uint32_t i = 0; i < host.size(); ++i)
    prints.push_back(host.in_library(i) ? host.fingerprint(i) : host.head_print(i));
  for (const auto& [name, print] : own_names(host))
    append(prints, {print_of_name(host.tokens().name(name)), print});
  std::ranges::sort(prints);
  return {reinterpret_cast<const char*>(prints.data()), prints.size() * sizeof(uint64_t)};
}

HostPass::HostPass(std::string_view digest, const UnitText& device)
    : text_(device), prints_(digest.size() / sizeof(uint64_t)) {
  if (!prints_.empty())
    std::memcpy(prints_.data(), digest.data(), prints_.size() * sizeof(uint64_t));
}

bool HostPass::has_own_code() const {
  // A library's constants and aliases may differ too, and with them all that they define.
  std::vector<bool> differs(text_.tokens().word_count());
  for (uint32_t i = 0; i < text_.size(); i = text_.after(i)) {
    const Declaration& d = text_[i];
    if (text_.is_own(i) && text_.spells_any(d.span, differs)) return false;
    const bool is_value = d.kind == Kind::variable || d.kind == Kind::alias;
    if (is_value && text_.in_library(i) && !d.on_device && !d.is_template &&
        (!has(i) || text_.spells_any(d.span, differs)))
      differs[text_.name(i)] = true;
  }
  return holds(print_of_own_code(text_));
}

void HostPass::mark_what_meets_other_names(const Sight& sight,
                                           std::vector<bool>& declarations) const {
  const Tokens& tokens = text_.tokens();
  std::vector<bool> is_other(tokens.word_count());
  std::unordered_map<Word, uint64_t> own = own_names(text_);
  for (Word word = "final"_w; word < is_other.size(); ++word)
    is_other[word] = holds(print_of_name(tokens.name(word))) && !holds(own[word]);
  std::unordered_map<Word, Spaces> of_library;
  std::optional<uint32_t> new_directive;
  for (uint32_t i = 0; i < text_.size(); i = text_.after(i)) {
    const Declaration& d = text_[i];
    if (text_.in_library(i)) {
      if (new_directive) {
        throw Error(fmt::format("only device code has the using-directive at {}",
                                tokens.place(text_[*new_directive].span.begin)));
      }
      of_library[text_.name(i)] |= sight.homes(i);
      if (text_.spells_any(d.span, is_other))
        std::fill(declarations.begin() + i, declarations.begin() + text_.after(i), true);
    } else if (text_.is_own(i) && d.kind != Kind::scope && !holds(text_.head_print(i))) {
      if (d.kind == Kind::directive) new_directive = i;
      // A qualifier may be an alias of any namespace.
      const Spaces homes = d.is_qualified() ? ~Spaces() : sight.homes(i);
      if (d.is_specialisation && (of_library[text_.name(i)] & homes).any())
        throw Error(fmt::format("only device code specialises {}", text_.describe(i)));
      for (const uint32_t name : d.names) is_other[tokens[name]] = is_identifier(tokens[name]);
    }
  }
}

}  // namespace km
