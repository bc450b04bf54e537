#include "cut/kernel_uses.hpp"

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

// Statements, by the token that they go before.
using Placed = std::map<uint32_t, Strings>;
constexpr uint32_t kAtEnd = UINT32_MAX;

std::string use_of(const std::string& expression, const NvccStub& stub) {
  std::string body = fmt::format("auto* use = {}; (void)use;", expression);
  for (auto known = stub.typedefs.rbegin(); known != stub.typedefs.rend(); ++known) {
    if (!known->first.empty() && has(body, known->first)) body.insert(0, known->second + " ");
  }
  return fmt::format("{{ {} }}\n", body);
}

// What `Uses` gives if no kernel is overloaded, and none of its own comes after an instance.
Placed usual_uses(const NvccStub& stub) {
  Placed before;
  for (const auto& [list, prefix] : {std::pair{&stub.kernels, ""}, {&stub.variables, "&"}}) {
    for (const Registered& entity : *list) {
      if (entity.is_instance()) before[kAtEnd].push_back(use_of(prefix + entity.name, stub));
    }
  }
  return before;
}

// `tokens` are those of `source`, and maybe more. Uses at the end need none.
std::string splice(std::string_view source, const Tokens& tokens, const Placed& before) {
  std::string out;
  out.reserve(source.size() + source.size() / 8);
  size_t written = 0;
  size_t count = 0;
  for (const auto& [token, uses] : before) {
    const size_t offset = token == kAtEnd ? source.size() : tokens.offset(token);
    out += source.substr(written, offset - written);
    written = offset;
    out += "\n# 1 \"<kernmill>\"\n";
    for (const std::string& use : uses)
      out += fmt::format("void {}{}() {}", kUsesPrefix, count++, use);
    if (token == kAtEnd) break;
    // Back to the kernel's own line and column.
    const Stretch& stretch = tokens.stretch_of(token);
    out += fmt::format("# {} \"{}\"{}\n", tokens.line(token), tokens.files()[stretch.file],
                       stretch.system);
    out.append(offset - (source.rfind('\n', offset) + 1), ' ');
  }
  out += source.substr(written);
  return out;
}

class Uses {
 public:
  Uses(const UnitText& text, const NvccStub& stub) : text_(text), stub_(stub) {}

  // cicc emits a namespace's kernels in the order in which each is defined or, for a template's,
  // first used. So a use goes before the next kernel that has a definition of its own.
  Placed place() const {
    Placed before;
    uint32_t anchor = kAtEnd;
    for (size_t i = stub_.kernels.size(); i-- > 0;) {
      const Registered& kernel = stub_.kernels[i];
      if (i + 1 < stub_.kernels.size() && !same_namespace(kernel, stub_.kernels[i + 1]))
        anchor = kAtEnd;
      if (const auto own = definition(kernel)) {
        anchor = *own;
      } else if (kernel.is_instance()) {
        Strings& uses = before[anchor];
        uses.insert(uses.begin(), kernel_use(kernel));
      }
    }
    for (const Registered& variable : stub_.variables) {
      if (variable.is_instance())
        before[kAtEnd].push_back(checked_use("&" + variable.name, variable));
    }
    return before;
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
  std::string kernel_use(const Registered& kernel) const {
    const auto all = candidates(kernel);
    const bool overloaded = std::ranges::count_if(all, [](const Declaration* d) {
                              return d->is_template && (!d->body.empty() || !d->is_kernel);
                            }) != 1;
    return checked_use(overloaded ? fmt::format("({}){}", kernel.type, kernel.name) : kernel.name,
                       kernel);
  }

  std::string checked_use(const std::string& expression, const Registered& entity) const {
    std::string use = use_of(expression, stub_);
    // The demangler shows a function's own types as `f()::Local`.
    const std::string readable =
        replace_all(demangle(entity.symbol), "(anonymous namespace)::", "");
    if (has_any(use, {"__nv_dl_", "__nv_hdl_"}) ||
        has_any(readable, {"{lambda", ")::", " const::"})) {
      throw Error(fmt::format("kernel `{}` is given a lambda or a type that is local to a function",
                              split_name(entity).second));
    }
    return use;
  }

  const UnitText& text_;
  const NvccStub& stub_;
};

}  // namespace

bool is_kernel_use(const UnitText& text, uint32_t declaration) {
  return text.tokens().name(text.name(declaration)).starts_with(kUsesPrefix);
}

// The places are known only from an outline, which is costly. So the usual ones are tried first.
WithKernelUses::WithKernelUses(std::string_view preprocessed, const HeaderRoots& roots,
                               const NvccStub& stub) {
  const Placed usual = usual_uses(stub);
  source_ = splice(preprocessed, Tokens(""), usual);
  text_ = std::make_unique<UnitText>(source_, roots);
  const Placed exact = Uses(*text_, stub).place();
  if (exact == usual) return;
  std::string source = splice(preprocessed, text_->tokens(), exact);
  text_.reset();
  source_ = std::move(source);
  text_ = std::make_unique<UnitText>(source_, roots);
}

}  // namespace km
