#include "cut/guards.hpp"

#include <set>

#include "base/error.hpp"
#include "objects/elf.hpp"

namespace km {
namespace {

// In a template the size depends on the arguments, so the assertion waits for an instantiation.
constexpr std::string_view kNameGuard =
    "template <unsigned long N> struct __kernmill_name {"
    " static_assert(N == 0, \"it uses a function's name, which may spell a type\");"
    " static constexpr const char* text = \"\"; };\n";
constexpr std::string_view kGuardedName = "::__kernmill_name<sizeof(__PRETTY_FUNCTION__)>::text";

// A conversion function is named after a type.
bool holds_conversion(const Tokens& tokens, Span span) {
  for (uint32_t at = span.begin; at < span.end; ++at) {
    const Word next = tokens[at + 1];
    if (tokens[at] == "operator"_w && (next == "::"_w || next >= "__attribute__"_w)) return true;
  }
  return false;
}

// `__assert_fail(text, file, line, __extension__ __PRETTY_FUNCTION__)`, from its first token.
std::optional<uint32_t> asserted_name(const Tokens& tokens, uint32_t at) {
  if (tokens[at + 1] != "("_w) return std::nullopt;
  const uint32_t last = tokens.after(at + 1) - 2;
  const bool alone = tokens[last - 1] == ","_w || tokens[last - 1] == "__extension__"_w;
  return alone ? std::optional(last) : std::nullopt;
}

// From `.global .b8 name[3] = {104, 105};`.
std::string bytes_of(std::string_view line) {
  std::string bytes;
  for (const std::string& number : split(line.substr(line.find('{') + 1), ", };"))
    bytes += static_cast<char>(parse_number(number).value_or(0));
  return bytes;
}

std::set<std::string_view> kernels_in(std::string_view ptx) {
  static constexpr std::string_view kEntry = ".entry ";
  std::set<std::string_view> names;
  for (size_t at = 0; (at = ptx.find(kEntry, at)) != std::string_view::npos;) {
    at += kEntry.size();
    names.insert(ptx.substr(at, ptx.find_first_of("( \n", at) - at));
  }
  return names;
}

}  // namespace

std::string excerpt_with_guarded_names(const UnitText& text, std::vector<bool> kept,
                                       StandIns stand_ins) {
  const Tokens& tokens = text.tokens();
  const Word pretty = tokens.find("__PRETTY_FUNCTION__");
  const Word location = tokens.find("__builtin_source_location");
  const Word assert_fail = tokens.find("__assert_fail");
  const std::array plain{tokens.find("__func__"), tokens.find("__FUNCTION__")};
  const auto guard = [&](uint32_t at) {
    kept[at] = false;
    stand_ins[at] = kGuardedName;
  };
  std::optional<uint32_t> asserted;
  for (uint32_t at = 0; at < tokens.size(); ++at) {
    const Word word = tokens[at];
    if (!kept[at]) continue;
    if (word == assert_fail) asserted = asserted_name(tokens, at);
    if (word == location) throw Error("it may use std::source_location, which spells types");
    if (word != pretty && word != plain[0] && word != plain[1]) continue;
    const uint32_t user = text.declaration_at(at);
    const Declaration& d = text[user];
    if (word != pretty && !holds_conversion(tokens, d.span)) continue;
    if (asserted != at) {
      guard(at);
    } else if (d.on_device && d.is_template && !text.in_library(user)) {
      // The PTX would show it, but only after the optimiser has run for nothing.
      throw Error(
          fmt::format("an assertion in {} spells its template arguments", text.describe(user)));
    }
  }
  // The first marker names the source.
  std::string cut = excerpt(tokens, kept, stand_ins);
  if (has(cut, kGuardedName)) cut.insert(cut.find('\n') + 1, kNameGuard);
  return cut;
}

std::string guard_kernel_instances(std::string_view host_text) {
  // The template that the stub specialises for each instance has this body.
  constexpr std::string_view kUnregistered = "{ ::cudaLaunchKernel(0, 0, 0, 0, 0, 0);}";
  if (has(host_text, "__wrapper__device_stub_") && !has(host_text, kUnregistered))
    throw Error("this nvcc launches kernel templates in a way that cannot be checked");
  return replace_all(host_text, kUnregistered,
                     "{ static_assert(sizeof(__PRETTY_FUNCTION__) == 0,"
                     " \"host code that was cut instantiates a kernel\");}");
}

void require_no_type_names(std::string_view ptx) {
  for (const std::string_view line : lines(ptx)) {
    if (!has(line, ".b8 ") || !has(line, "= {")) continue;
    const std::string bytes = bytes_of(line);
    const auto printable = [](char c) { return c == 0 || (c & 0x80) != 0 || c >= ' '; };
    const bool spells_type = has_any(bytes, {"[with ", "operator "}) ||
                             (has(bytes, "(") && has(bytes, "<") && has(bytes, ">"));
    if (spells_type && std::ranges::all_of(bytes, printable))
      throw Error(fmt::format("its device code holds the text `{}`, which may spell a type",
                              bytes.c_str()));
  }
}

void require_kernels_of(std::string_view lead_ptx, std::string_view ptx) {
  const std::set<std::string_view> own = kernels_in(ptx);
  for (const std::string_view name : kernels_in(lead_ptx)) {
    if (!own.contains(name))
      throw Error(fmt::format("only some archs have the kernel `{}`", demangle(std::string(name))));
  }
}

}  // namespace km
