#include "cut/arch_names.hpp"

#include <map>
#include <set>

#include "base/error.hpp"
#include "cut/cxx_tokens.hpp"

namespace km {
namespace {

constexpr std::string_view kFixedEnd = "_ANY_ARCHS";

using RealNames = std::map<std::string, std::string>;  // the real ones, by the fixed

// Calls `use` with each identifier that holds a fixed name.
template <class Use>
void for_each_fixed(std::string_view text, Use use) {
  for (size_t at = 0, end = 0; (at = text.find(kFixedEnd, end)) != std::string_view::npos;) {
    for (end = at; end < text.size() && is_word_char(text[end]);) ++end;
    while (at > 0 && is_word_char(text[at - 1])) --at;
    use(text.substr(at, end - at));
  }
}

std::string with_real_name(std::string_view identifier, const RealNames& names) {
  std::string real(identifier);
  if (const auto plain = names.find(real); plain != names.end()) return plain->second;
  const auto mangled = [](const std::string& name) { return std::to_string(name.size()) + name; };
  for (const auto& [fixed, name] : names) real = replace_all(real, mangled(fixed), mangled(name));
  if (has(real, kFixedEnd)) throw Error(fmt::format("`{}` cannot get its real name", identifier));
  return real;
}

std::string restored(std::string_view text, const RealNames& names,
                     const std::set<std::string_view>& unused) {
  std::string out;
  size_t copied = 0;
  for_each_fixed(text, [&](std::string_view identifier) {
    if (unused.contains(identifier)) return;
    const auto at = static_cast<size_t>(identifier.data() - text.data());
    out += text.substr(copied, at - copied);
    out += with_real_name(identifier, names);
    copied = at + identifier.size();
  });
  return out += text.substr(copied);
}

std::set<std::string_view> unused_variables(std::string_view ptx) {
  std::map<std::string_view, int> mentions;
  for_each_fixed(ptx, [&](std::string_view symbol) { ++mentions[symbol]; });
  std::set<std::string_view> unused;
  for (const auto& [symbol, count] : mentions) {
    const size_t line = ptx.rfind('\n', static_cast<size_t>(symbol.data() - ptx.data())) + 1;
    // As the libraries' empty tags are declared, such as `thrust::seq`.
    if (count == 1 && has(symbol, "_INTERNAL_") &&
        ptx.substr(line).starts_with(fmt::format(".global .align 1 .b8 {}[1];", symbol)))
      unused.insert(symbol);
  }
  return unused;
}

}  // namespace

Renamed hide_arch_names(std::string_view preprocessed) {
  if (has(preprocessed, kFixedEnd)) return {std::string(preprocessed), ""};
  const Tokens tokens(preprocessed);
  Renamed renamed;
  std::map<Word, std::string> fixed;
  size_t copied = 0;
  for (uint32_t at = 0; at < tokens.size(); ++at) {
    const std::string_view name = tokens.spelling(at);
    if (tokens[at - 1] == "namespace"_w && tokens[at - 2] == "inline"_w &&
        starts_with_any(name, {"THRUST_", "CUB_"}) && !fixed.contains(tokens[at]) &&
        preprocessed.find(name) == tokens.offset(at)) {
      fixed[tokens[at]] =
          fmt::format("{}_{}{}", name.substr(0, name.find('_')), fixed.size(), kFixedEnd);
      renamed.names += fmt::format("{} {}\n", fixed[tokens[at]], name);
    }
    const auto found = fixed.find(tokens[at]);
    if (found == fixed.end()) continue;
    renamed.text += preprocessed.substr(copied, tokens.offset(at) - copied);
    renamed.text += found->second;
    copied = tokens.offset(at) + name.size();
  }
  renamed.text += preprocessed.substr(copied);
  return renamed;
}

DeviceOutput restore_arch_names(std::string_view ptx, std::string_view stub,
                                std::string_view names) {
  if (names.empty()) return {std::string(ptx), std::string(stub)};
  RealNames real;
  const Strings words = split(names, " \n");
  for (size_t i = 0; i + 1 < words.size(); i += 2) real[words[i]] = words[i + 1];
  const std::set<std::string_view> unused = unused_variables(ptx);
  return {restored(ptx, real, unused), restored(stub, real, unused)};
}

void require_same_fixed_names(std::string_view lead_ptx, std::string_view ptx) {
  if (unused_variables(lead_ptx) != unused_variables(ptx))
    throw Error("only some archs use a variable of Thrust or CUB");
}

}  // namespace km
