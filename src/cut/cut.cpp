#include "cut/cut.hpp"

#include <set>

#include "cut/bodies.hpp"
#include "cut/guards.hpp"
#include "cut/host_pass.hpp"
#include "cut/instances.hpp"
#include "cut/needed.hpp"

namespace km {
namespace {

using Kind = Declaration::Kind;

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

// The declarations that stay as they are, whether or not anything uses them.
std::vector<bool> fixed_declarations(const UnitText& text, const Sight& sight, const HostPass& host,
                                     const std::vector<bool>& launchers) {
  std::vector<bool> fixed(text.size());
  for (uint32_t i = 0; i < text.size(); ++i) {
    const Declaration& d = text[i];
    const bool emitted =
        (d.is_kernel && !d.is_template) || d.is_forced ||
        (d.on_device && (d.kind != Kind::function ||
                         !(d.is_template || d.is_inline || d.is_constexpr || d.is_member())));
    fixed[i] = !text.in_library(i) || d.kind == Kind::unknown || emitted ||
               (launchers[i] && !d.is_template) || !host.has(i) || declares_unnamed_type(text, i) ||
               steers_later_code(text.tokens(), d.span);
  }
  host.mark_what_meets_other_names(sight, fixed);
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

std::string digest_host_pass(std::string_view preprocessed, const Cuts& cuts) {
  return HostPass::digest(UnitText(preprocessed, cuts.library));
}

std::string cut_device_pass(std::string_view preprocessed, std::string_view host_digest,
                            const Cuts& cuts) {
  const UnitText text(preprocessed, cuts.library);
  const Tokens& tokens = text.tokens();
  const Sight sight(text);
  const HostPass host(host_digest, text);
  require_no_late_answers(text);
  const std::vector<bool> launchers = find_launchers(text);
  const std::vector<bool> fixed = fixed_declarations(text, sight, host, launchers);
  std::vector<bool> emptied(text.size());
  if (cuts.slicing) emptied = bodies_to_empty(text, sight, fixed, launchers, host.has_own_code());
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
