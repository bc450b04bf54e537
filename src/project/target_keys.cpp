#include "project/target_keys.hpp"

#include <map>

#include "project/layers.hpp"

namespace km {
namespace {

Strings plus(Strings keys, const Strings& more) {
  append(keys, more);
  return keys;
}

// The keys of a group's `when` tables. Each list below adds to an earlier one.
Strings compile_keys() {
  return {"sources", "archs",     "min-cuda",   "include", "defines",
          "c-flags", "cxx-flags", "nvcc-flags", "cutlass"};
}

Strings group_keys() { return plus(compile_keys(), {"macro", "when"}); }

Strings conditional_keys() {
  return plus(compile_keys(), {"module", "output", "std", "headers", "link-flags", "libraries",
                               "allow-undefined", "rpath", "abi3"});
}

Strings default_keys() {
  return plus(conditional_keys(), {"kind", "stable-abi", "cuda", "backends", "when"});
}

Strings target_keys() { return plus(default_keys(), {"groups"}); }

// What setuptools, CMake and build.toml call our keys, where no typo would lead to ours.
std::string own_word(const std::string& key) {
  static const std::map<std::string, Strings> others{
      {"archs", {"cuda-capabilities", "cuda-archs", "architectures", "cuda-architectures"}},
      {"cxx-flags", {"extra-compile-args", "compile-options", "flags"}},
      {"defines", {"define-macros", "definitions", "compile-definitions"}},
      {"include", {"include-dirs", "include-directories"}},
      {"kind", {"type"}},
      {"libraries", {"libs", "link", "links", "link-libraries"}},
      {"link-flags", {"extra-link-args", "ldflags", "link-options"}},
      {"min-cuda", {"cuda-minver", "cuda-min"}},
      {"nvcc-flags", {"cuda-flags"}},
      {"rpath", {"runtime-library-dirs"}},
      {"sources", {"src", "srcs", "files"}},
      {"std", {"cxx-std", "standard", "cxx-standard"}},
      {"when", {"if"}}};
  for (const auto& [ours, words] : others) {
    if (contains(words, replace_all(lower(key), "_", "-"))) return ours;
  }
  return {};
}

// `outer` are the keys of the table around it, one of which is easily put too far down.
void check_keys(const Value& table, const Strings& keys, const Strings& outer = {},
                const char* hint = "") {
  for (const Value& entry : table.entries()) {
    if (contains(keys, entry.key())) continue;
    if (contains(outer, entry.key())) entry.fail("cannot stand in this table", hint);
    const std::string ours = own_word(entry.key());
    entry.fail("is not a known key", suggest(contains(keys, ours) ? ours : entry.key(), keys));
  }
}

// Returns the conditions that it uses.
std::vector<Condition> check_when(const Value& table, const Strings& keys) {
  std::vector<Condition> conditions = conditions_of(table);
  for (const Value& entry : table.find("when").entries())
    check_keys(entry, keys, plus(target_keys(), {"macro"}), "move it out of `when`");
  return conditions;
}

// Without quotes, TOML reads a module's name as tables within tables.
void refuse_unquoted_name(const Value& table) {
  for (const Value& entry : table.entries()) {
    if (entry.type() != Value::Type::table || contains(target_keys(), entry.key()) ||
        table.find("sources") || !typo_hint(entry.key(), {"headers", "groups", "when"}).empty())
      continue;
    entry.fail("is a table within a target",
               fmt::format(R"(quote a dotted name: [tool.kernmill.targets."{}.{}"])", table.key(),
                           entry.key()));
  }
}

}  // namespace

std::vector<Condition> check_default_keys(const Value& defaults) {
  check_keys(defaults, default_keys(), target_keys(), "move it into a target");
  return check_when(defaults, conditional_keys());
}

std::vector<Condition> check_target_keys(const Value& table) {
  refuse_unquoted_name(table);
  check_keys(table, target_keys());
  std::vector<Condition> conditions = check_when(table, conditional_keys());
  for (const Value& group : table.find("groups").entries()) {
    check_keys(group, group_keys(), target_keys(), "set it on the target, not on its group");
    append_new(conditions, check_when(group, compile_keys()));
    const auto has_sources = [](const Value& some) {
      return !some.find("sources").items().empty();
    };
    if (!has_sources(group) && std::ranges::none_of(group.find("when").entries(), has_sources))
      group.require("sources", R"(["csrc/hopper/*.cu"])").fail("is empty", "name a file");
  }
  return conditions;
}

}  // namespace km
