#include "compile/kernel_uses.hpp"

#include "base/error.hpp"
#include "formats/elf.hpp"

namespace km {
namespace {

using Kind = Declaration::Kind;

constexpr std::string_view kUsesPrefix = "__kernmill_uses_";

// `a::b` and `c` of `a::b::c<d>`.
std::pair<std::string, std::string> split_name(const Registered& entity) {
  const std::string name(trim(std::string_view(entity.name).substr(0, entity.name.find('<'))));
  const size_t colons = name.rfind("::");
  if (colons == std::string::npos) return {"", name};
  return {name.substr(0, colons), name.substr(colons + 2)};
}

class Uses {
 public:
  Uses(const UnitText& text, const NvccStub& stub) : text_(text), stub_(stub) {}

  // cicc emits a namespace's kernels in the order in which each is defined or, for a template's,
  // first used. So a use goes before the next kernel that has a definition of its own.
  std::string write() {
    std::map<uint32_t, Strings> before;  // by token
    const uint32_t end = text_.tokens().size();
    uint32_t anchor = end;
    for (size_t i = stub_.kernels.size(); i-- > 0;) {
      const Registered& kernel = stub_.kernels[i];
      if (i + 1 < stub_.kernels.size() && !same_namespace(kernel, stub_.kernels[i + 1]))
        anchor = end;
      if (const auto own = definition(kernel)) {
        anchor = *own;
      } else if (kernel.is_instance()) {
        Strings& uses = before[anchor];
        uses.insert(uses.begin(), use_of(kernel));
      }
    }
    for (const Registered& variable : stub_.variables) {
      if (variable.is_instance())
        before[end].push_back(with_typedefs("&" + variable.name, variable));
    }
    return splice(before);
  }

 private:
  static bool same_namespace(const Registered& a, const Registered& b) {
    return split_name(a).first == split_name(b).first &&
           has(a.symbol, "_GLOBAL__N_") == has(b.symbol, "_GLOBAL__N_");
  }

  // The functions that its name could mean.
  std::vector<const Declaration*> candidates(const Registered& kernel) const {
    const auto [space, name] = split_name(kernel);
    Spaces spaces = text_.within(kGlobal);
    for (const std::string& part : split(space, ": "))
      spaces = text_.enter(spaces, text_.tokens().find(part));
    std::vector<const Declaration*> found;
    for (const uint32_t index : text_.named(text_.tokens().find(name))) {
      const Declaration& d = text_[index];
      if (d.kind == Kind::function && contains(spaces, text_.space(index))) found.push_back(&d);
    }
    return found;
  }

  // The first token of its own definition, if that can be told.
  std::optional<uint32_t> definition(const Registered& kernel) const {
    std::optional<uint32_t> first;
    for (const Declaration* d : candidates(kernel)) {
      if (first || !d->is_kernel || d->body.empty() || d->is_template) continue;
      if (kernel.is_instance() ? has_arguments(*d, kernel) : !d->is_specialisation)
        first = d->span.begin;
    }
    return first;
  }

  // Whether an explicit specialisation spells its arguments as the stub does, casts aside.
  bool has_arguments(const Declaration& d, const Registered& kernel) const {
    const Tokens name(kernel.name);
    uint32_t at = 0;
    while (name[at++] != "<"_w) {
    }
    for (uint32_t own = d.arguments.begin; own < d.arguments.end; ++own, ++at) {
      const bool rooted = name[at] == "::"_w && text_.tokens()[own] != "::"_w;
      if (rooted || name[at] == "("_w) at = name.after(at);
      if (at >= name.size() || name.spelling(at) != text_.tokens().spelling(own)) return false;
    }
    return !d.arguments.empty() && at + 1 == name.size();
  }

  // Its type picks among overloads, but tends to name much of the framework.
  std::string use_of(const Registered& kernel) const {
    const auto all = candidates(kernel);
    const bool overloaded = std::ranges::count_if(all, [](const Declaration* d) {
                              return d->is_template && (!d->body.empty() || !d->is_kernel);
                            }) != 1;
    return with_typedefs(overloaded ? fmt::format("({}){}", kernel.type, kernel.name) : kernel.name,
                         kernel);
  }

  std::string with_typedefs(const std::string& expression, const Registered& entity) const {
    std::string body = fmt::format("auto* use = {}; (void)use;", expression);
    for (auto known = stub_.typedefs.rbegin(); known != stub_.typedefs.rend(); ++known) {
      if (!known->first.empty() && has(body, known->first)) body.insert(0, known->second + " ");
    }
    // The demangler shows a function's own types as `f()::Local`.
    const std::string readable =
        replace_all(demangle(entity.symbol), "(anonymous namespace)::", "");
    if (has_any(body, {"__nv_dl_", "__nv_hdl_"}) ||
        has_any(readable, {"{lambda", ")::", " const::"})) {
      throw Error(fmt::format("kernel `{}` is given a lambda or a type that is local to a function",
                              split_name(entity).second));
    }
    return fmt::format("{{ {} }}\n", body);
  }

  std::string splice(const std::map<uint32_t, Strings>& before) const {
    const Tokens& tokens = text_.tokens();
    std::string out;
    size_t written = 0;
    size_t count = 0;
    for (const auto& [token, uses] : before) {
      const size_t offset = token < tokens.size() ? tokens.offset(token) : tokens.text().size();
      out += tokens.text().substr(written, offset - written);
      written = offset;
      out += "\n# 1 \"<kernmill>\"\n";
      for (const std::string& use : uses)
        out += fmt::format("void {}{}() {}", kUsesPrefix, count++, use);
      if (token == tokens.size()) break;
      // Back to the kernel's own line and column.
      const Stretch& stretch = tokens.stretch_of(token);
      out += fmt::format("# {} \"{}\"{}\n", tokens.line(token), tokens.files()[stretch.file],
                         stretch.system);
      out.append(offset - (tokens.text().rfind('\n', offset) + 1), ' ');
    }
    return out += tokens.text().substr(written);
  }

  const UnitText& text_;
  const NvccStub& stub_;
};

}  // namespace

bool is_kernel_use(const UnitText& text, uint32_t declaration) {
  return text.tokens().name(text.name(declaration)).starts_with(kUsesPrefix);
}

std::string with_kernel_uses(std::string_view preprocessed, const HeaderRoots& roots,
                             const NvccStub& stub) {
  return Uses(UnitText(preprocessed, roots), stub).write();
}

}  // namespace km
