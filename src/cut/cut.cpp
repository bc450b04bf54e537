#include "cut/cut.hpp"

#include <cstring>
#include <set>

#include "base/error.hpp"
#include "cut/bodies.hpp"
#include "cut/guards.hpp"
#include "cut/launchers.hpp"
#include "cut/needed.hpp"

namespace km {
namespace {

using Kind = Declaration::Kind;

// The declarations of the host pass.
class HostPass {
 public:
  explicit HostPass(std::string_view digest) : prints_(digest.size() / sizeof(uint64_t)) {
    if (!prints_.empty())
      std::memcpy(prints_.data(), digest.data(), prints_.size() * sizeof(uint64_t));
  }
  bool has(uint64_t fingerprint) const { return std::ranges::binary_search(prints_, fingerprint); }

 private:
  std::vector<uint64_t> prints_;
};

enum class Reach { local, messages, later_code };

// How far a pragma inside a declaration acts.
Reach reach_of(std::string_view pragma) {
  const Strings words = split(pragma, " \t(");
  const std::string name = words.size() < 2                        ? ""
                           : words[1] == "GCC" && words.size() > 2 ? words[2]
                                                                   : words[1];
  if (is_one_of(name, {"unroll", "ivdep", "nv_exec_check_disable", "hd_warning_disable"}))
    return Reach::local;
  return starts_with_any(name, {"diag", "nv_diag"}) ? Reach::messages : Reach::later_code;
}

bool steers_later_code(const Tokens& tokens, Span span) {
  for (uint32_t at = span.begin; at < span.end; ++at) {
    if (tokens[at] == "<pragma>"_w && reach_of(tokens.spelling(at)) == Reach::later_code)
      return true;
  }
  return false;
}

// The host pass vouches for library text only in its own surroundings. So what follows a
// declaration that is new in this pass, and spells its name, stays for this pass to judge.
void keep_what_meets_new_names(const UnitText& text, const HostPass& host,
                               std::vector<bool>& fixed) {
  const Tokens& tokens = text.tokens();
  std::vector<bool> is_new(tokens.word_count());
  std::vector<bool> of_library(tokens.word_count());
  std::optional<uint32_t> new_directive;
  for (uint32_t i = 0; i < text.size(); i = text.after(i)) {
    const Declaration& d = text[i];
    if (text.in_library(i)) {
      if (new_directive) {
        throw Error(fmt::format("only device code has the using-directive at {}",
                                tokens.place(text[*new_directive].span.begin)));
      }
      of_library[text.name(i)] = true;
      if (text.spells_any(d.span, is_new))
        std::fill(fixed.begin() + i, fixed.begin() + text.after(i), true);
    } else if (!text.in_prelude(i) && d.kind != Kind::scope && !host.has(text.head_print(i))) {
      if (d.kind == Kind::directive) new_directive = i;
      if (d.is_specialisation && of_library[text.name(i)])
        throw Error(fmt::format("only device code specialises {}", text.describe(i)));
      for (const uint32_t name : d.names) is_new[tokens[name]] = is_identifier(tokens[name]);
    }
  }
}

// The declarations that stay as they are, whether or not anything uses them.
std::vector<bool> fixed_declarations(const UnitText& text, const HostPass& host,
                                     const std::vector<bool>& launchers) {
  std::vector<bool> fixed(text.size());
  for (uint32_t i = 0; i < text.size(); ++i) {
    const Declaration& d = text[i];
    // The host can ask for a variable's instance that no device code names, and nothing checks it.
    if (d.on_device && d.kind == Kind::variable && d.is_template && !d.is_constexpr)
      throw Error(fmt::format("{} is a template of device variables", text.describe(i)));
    const bool emitted =
        (d.is_kernel && !d.is_template) || d.is_forced ||
        (d.on_device && (d.kind != Kind::function ||
                         !(d.is_template || d.is_inline || d.is_constexpr || d.is_member())));
    fixed[i] = !text.in_library(i) || d.kind == Kind::unknown || emitted ||
               (launchers[i] && !d.is_template) || !host.has(text.fingerprint(i)) ||
               steers_later_code(text.tokens(), d.span);
  }
  keep_what_meets_new_names(text, host, fixed);
  for (uint32_t i = 0; i < text.size(); ++i) fixed[text.top(i)] = fixed[text.top(i)] || fixed[i];
  return fixed;
}

// Most headers of Torch are left with nothing but `namespace at {}`. The first may be needed.
void drop_empty_scopes(const UnitText& text, std::vector<bool>& needed) {
  std::vector<bool> occupied(text.size());
  std::set<uint64_t> opened;
  for (uint32_t i = 0; i < text.size(); ++i) {
    const bool is_scope = text[i].kind == Kind::scope;
    if (is_scope ? text.in_library(i) && !opened.insert(text.fingerprint(i)).second : !needed[i])
      continue;
    for (uint32_t at = i; at != Declaration::kNone && !occupied[at]; at = text[at].scope)
      occupied[at] = true;
  }
  needed = std::move(occupied);
}

}  // namespace

std::string digest_host_pass(std::string_view preprocessed) {
  const UnitText text(preprocessed);
  std::vector<uint64_t> prints;
  for (uint32_t i = 0; i < text.size(); ++i)
    prints.push_back(text.in_library(i) ? text.fingerprint(i) : text.head_print(i));
  std::ranges::sort(prints);
  return {reinterpret_cast<const char*>(prints.data()), prints.size() * sizeof(uint64_t)};
}

std::string cut_device_pass(std::string_view preprocessed, std::string_view host_digest,
                            Cuts cuts) {
  const UnitText text(preprocessed);
  const Tokens& tokens = text.tokens();
  const Sight sight(text);
  const std::vector<bool> launchers = find_launchers(text);
  const std::vector<bool> fixed = fixed_declarations(text, HostPass(host_digest), launchers);
  std::vector<bool> emptied(text.size());
  if (cuts.slicing) emptied = bodies_to_empty(text, sight, fixed, launchers);
  std::vector<bool> needed(text.size(), true);
  if (cuts.narrowing) needed = needed_declarations(text, sight, fixed, emptied);
  drop_empty_scopes(text, needed);

  std::vector<bool> kept(tokens.size(), true);
  StandIns stand_ins;
  const auto drop = [&](Span span) {
    for (uint32_t at = span.begin; at < span.end; ++at)
      kept[at] = tokens[at] == "<pragma>"_w && reach_of(tokens.spelling(at)) != Reach::local;
  };
  for (uint32_t i = 0; i < text.size(); ++i) {
    const Declaration& d = text[i];
    if (!needed[i] || (emptied[i] && d.is_constructor && !d.is_member())) {
      drop(d.span);
      if (d.kind == Kind::scope) drop(d.body);
    } else if (emptied[i]) {
      drop(d.body);
      // A constructor's members may have no default, so it is only declared.
      stand_ins[d.body.begin] = d.is_constructor ? ";" : kEmptiedBody;
    }
  }
  return excerpt_with_guarded_names(text, std::move(kept), std::move(stand_ins));
}

}  // namespace km
