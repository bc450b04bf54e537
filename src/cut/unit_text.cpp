#include "cut/unit_text.hpp"

namespace km {
namespace {

using Kind = Declaration::Kind;

bool lies_under(std::string_view path, const Strings& roots) {
  while (path.starts_with("./")) path.remove_prefix(2);
  return std::ranges::any_of(roots, [&](const auto& root) { return path.starts_with(root); });
}

}  // namespace

std::vector<Origin> file_origins(const Tokens& tokens, const HeaderRoots& roots) {
  // A project's file has the system flag too, wherever a system header's macro expands in it.
  std::vector<bool> system(tokens.files().size());
  for (const Stretch& stretch : tokens.stretches()) {
    if (stretch.move == Stretch::Move::enters && !stretch.system.empty())
      system[stretch.file] = true;
  }
  std::vector<Origin> origins;
  for (const std::string_view path : tokens.files()) {
    origins.push_back(lies_under(path, roots.project)     ? Origin::project
                      : lies_under(path, roots.framework) ? Origin::framework
                      : lies_under(path, roots.toolkit)   ? Origin::toolkit
                      : system[origins.size()]            ? Origin::system
                                                          : Origin::project);
  }
  // A library that launches kernels, or is built on the framework, is as good as the project.
  const std::array<Word, 5> frameworks{tokens.find("at"), tokens.find("c10"), tokens.find("torch"),
                                       tokens.find("pybind11"), tokens.find("tvm")};
  for (const Stretch& stretch : tokens.stretches()) {
    if (origins[stretch.file] >= Origin::framework) continue;
    const Span span = tokens.tokens_of(stretch);
    if (origins[stretch.file] == Origin::system && tokens.holds(span, "<<<"_w))
      origins[stretch.file] = Origin::project;
    for (uint32_t at = span.begin; at < span.end; ++at) {
      if ((tokens[at + 1] == "::"_w || tokens[at - 1] == "namespace"_w) &&
          std::ranges::count(frameworks, tokens[at]) > 0) {
        origins[stretch.file] = Origin::project;
      }
    }
  }
  return origins;
}

UnitText::UnitText(std::string_view text, const HeaderRoots& roots)
    : tokens_(text),
      declarations_(outline(tokens_)),
      file_origins_(file_origins(tokens_, roots)),
      tree_(1),
      named_(tokens_.word_count()),
      members_(tokens_.word_count()),
      aliases_(tokens_.word_count()) {
  tree_[kGlobal].within = tree_[kGlobal].around = {kGlobal};
  classes_.resize(size());
  for (uint32_t i = 0; i < size(); ++i) {
    const Declaration& d = declarations_[i];
    const Space outer = d.scope == Declaration::kNone ? kGlobal : spaces_[d.scope];
    origins_.push_back(d.owner != Declaration::kNone
                           ? origins_[d.owner]
                           : file_origins_[tokens_.stretch_of(d.span.begin).file]);
    spaces_.push_back(d.kind == Kind::scope           ? open(outer, d)
                      : d.owner != Declaration::kNone ? spaces_[d.owner]
                                                      : outer);
    if (d.kind == Kind::directive) add_directive(outer, d);
    if (d.kind == Kind::directive && !d.names.empty()) aliases_[name(i)].push_back(i);
    for (const Word word : d.friends) friends_[word].push_back(i);
    if (d.is_member() && !d.is_special) members_[name(i)].push_back(i);
    if (d.kind == Kind::scope || d.kind == Kind::directive || d.owner != Declaration::kNone)
      continue;
    if (!d.qualifier.empty() && d.kind != Kind::using_name) place_qualified(i);
    if (classes_[i] != 0) continue;
    for (const uint32_t name : d.names) named_[tokens_[name]].push_back(i);
  }
}

Space UnitText::open(Space parent, const Declaration& scope) {
  for (const uint32_t name : scope.names) {
    auto& children = tree_[parent].children;
    if (const auto known = children.find(tokens_[name]); known != children.end()) {
      parent = known->second;
    } else if (scope.is_inline && name == scope.names.back()) {
      children.emplace(tokens_[name], parent);
    } else {
      const auto child = static_cast<Space>(tree_.size());
      children.emplace(tokens_[name], child);
      Node node{.parent = parent,
                .opened_at = static_cast<uint32_t>(spaces_.size()),
                .within = {child},
                .around = tree_[parent].around};
      node.around.push_back(child);
      tree_.push_back(std::move(node));
      parent = child;
    }
  }
  return parent;
}

void UnitText::add_directive(Space space, const Declaration& directive) {
  uint32_t path = directive.span.begin;
  while (tokens_[path] != "namespace"_w) ++path;
  const bool alias = !directive.names.empty();
  const Spaces targets = enter_path(around(space), path + (alias ? 3 : 1));
  if (alias) {
    for (const Space target : targets) tree_[space].children.emplace(tokens_[path + 1], target);
    return;
  }
  const size_t before = tree_[space].used.size();
  append_new(tree_[space].used, targets);
  if (tree_[space].used.size() != before) close_over_directives();
}

void UnitText::close_over_directives() {
  for (Space space = 0; space < tree_.size(); ++space) {
    Node& node = tree_[space];
    for (size_t i = 0; i < node.within.size(); ++i) {
      append_new(node.within, tree_[node.within[i]].used);
    }
    append_new(node.around, node.within);
    if (space != kGlobal) append_new(node.around, tree_[node.parent].around);
  }
}

// `a::B::f` is a member of `B`, in the namespace `a`.
void UnitText::place_qualified(uint32_t index) {
  const Span qualifier = declarations_[index].qualifier;
  uint32_t at = qualifier.begin;
  Spaces spaces = around(spaces_[index]);
  if (tokens_[at] == "::"_w) {
    spaces = within(spaces_[index] = kGlobal);
    ++at;
  }
  for (; at < qualifier.end; at += 2) {
    const Spaces inner = enter(spaces, tokens_[at]);
    const auto is_class = [&](uint32_t other) {
      return declarations_[other].kind != Kind::function && contains(spaces, spaces_[other]);
    };
    const auto& candidates = named_[tokens_[at]];
    const auto found = std::ranges::find_if(candidates, is_class);
    if (found != candidates.end() || inner.empty()) {
      if (found != candidates.end() && declarations_[*found].kind == Kind::type)
        spaces_[index] = spaces_[*found];
      classes_[index] = tokens_[at];
      return;
    }
    // With two namespaces of that name in sight, it stays visible from where it is written.
    if (inner == within(inner[0])) spaces_[index] = inner[0];
    spaces = inner;
  }
}

Spaces UnitText::around_up_to(Space space, Space outermost) const {
  Spaces found = within(outermost);
  for (; space != outermost; space = parent(space)) append_new(found, within(space));
  return found;
}

std::optional<Space> UnitText::innermost_with(Word word, uint32_t declaration) const {
  for (Space space = spaces_[declaration]; space != kGlobal; space = tree_[space].parent) {
    const auto hides = [&](uint32_t other) {
      const Declaration& d = declarations_[other];
      return other <= declaration && spaces_[other] == space && !d.specialises() &&
             (d.kind == Kind::type || d.kind == Kind::alias) && name(other) == word;
    };
    const auto child = tree_[space].children.find(word);
    const bool nested = child != tree_[space].children.end() && child->second != space &&
                        tree_[child->second].parent == space &&
                        tree_[child->second].opened_at < declaration;
    if (nested || std::ranges::any_of(named_[word], hides)) return space;
  }
  return std::nullopt;
}

Spaces UnitText::enter(const Spaces& spaces, Word word) const {
  Spaces inner;
  for (const Space space : spaces) {
    const auto [first, last] = tree_[space].children.equal_range(word);
    for (auto child = first; child != last; ++child) append_new(inner, within(child->second));
  }
  return inner;
}

Spaces UnitText::enter_path(const Spaces& spaces, uint32_t at, uint32_t end) const {
  Spaces found = tokens_[at] == "::"_w ? within(kGlobal) : spaces;
  for (; at < end && (is_identifier(tokens_[at]) || tokens_[at] == "::"_w); ++at) {
    if (tokens_[at] != "::"_w) found = enter(found, tokens_[at]);
  }
  return found;
}

std::vector<uint32_t> UnitText::befriending(Word word) const {
  const auto found = friends_.find(word);
  return found == friends_.end() ? std::vector<uint32_t>{} : found->second;
}

bool UnitText::names_device_template(uint32_t declaration) const {
  const auto is_one = [&](uint32_t other) {
    const Declaration& d = declarations_[other];
    return d.kind == Kind::variable && d.is_template && d.on_device &&
           origins_[other] == Origin::project;
  };
  const Span span = declarations_[declaration].span;
  for (uint32_t at = span.begin; origins_[declaration] == Origin::project && at < span.end; ++at) {
    if (tokens_[at + 1] == "<"_w && std::ranges::any_of(named_[tokens_[at]], is_one)) return true;
  }
  return false;
}

Span UnitText::device_body(uint32_t declaration) const {
  const Declaration& d = declarations_[declaration];
  if (d.kind != Kind::function || !d.on_device || d.is_constexpr || d.is_deduced ||
      names_device_template(declaration))
    return {};
  const auto is_kernel = [&](uint32_t other) { return bool{declarations_[other].is_kernel}; };
  // Host code may instantiate a `__host__ __device__` template that no slice does.
  const bool shared = d.on_host && origins_[declaration] == Origin::project;
  for (uint32_t at = d.body.begin; at < d.body.end; ++at) {
    const Word word = tokens_[at];
    if (word == "<<<"_w ||
        (shared && (word == "static_assert"_w || std::ranges::any_of(named_[word], is_kernel))))
      return {};
  }
  return d.body;
}

bool UnitText::acts_unused(uint32_t declaration) const {
  const Declaration& d = declarations_[declaration];
  if (d.is_member()) return false;
  if (d.is_forced || d.kind == Kind::unknown) return true;
  if (d.kind == Kind::instantiation) return !d.is_extern;
  if (d.is_template) return false;
  if (d.kind == Kind::variable) return !d.is_extern && (!d.is_constexpr || d.on_device);
  if (d.kind != Kind::function || d.body.empty()) return false;
  bool internal = d.is_static;
  for (uint32_t scope = d.scope; scope != Declaration::kNone; scope = declarations_[scope].scope) {
    internal = internal || declarations_[scope].is_static;
  }
  return d.is_kernel || !(d.is_inline || d.is_constexpr || internal);
}

std::string UnitText::describe(uint32_t declaration) const {
  const Declaration& d = declarations_[declaration];
  if (d.names.empty()) return "the declaration at " + tokens_.place(d.span.begin);
  return fmt::format("`{}` ({})", tokens_.spelling(d.names[0]), tokens_.place(d.names[0]));
}

}  // namespace km
