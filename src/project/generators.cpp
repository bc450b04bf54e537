#include "project/generators.hpp"

#include <span>

#include "base/glob.hpp"
#include "base/utf8.hpp"
#include "project/distribution.hpp"
#include "project/project.hpp"
#include "project/source_tree.hpp"
#include "pypack/pep508.hpp"

namespace km {
namespace {

// Two names with wildcards are told apart only by how they start and end.
bool names_may_agree(std::string_view a, std::string_view b) {
  if (!is_glob(a)) return glob_matches(b, a);
  if (!is_glob(b)) return glob_matches(a, b);
  const auto head = [](std::string_view name) { return name.substr(0, name.find_first_of("*?[")); };
  const auto tail = [](std::string_view name) { return name.substr(name.find_last_of("*?]") + 1); };
  return (head(a).starts_with(head(b)) || head(b).starts_with(head(a))) &&
         (tail(a).ends_with(tail(b)) || tail(b).ends_with(tail(a)));
}

using PathNames = std::span<const std::string>;

bool paths_may_agree(PathNames a, PathNames b) {
  if (a.empty() || b.empty()) return a.empty() && b.empty();
  if (b[0] == "**") std::swap(a, b);
  if (a[0] == "**") return paths_may_agree(a.subspan(1), b) || paths_may_agree(a, b.subspan(1));
  return names_may_agree(a[0], b[0]) && paths_may_agree(a.subspan(1), b.subspan(1));
}

// Other braces are the program's own, as in `python3 -c`.
std::string generator_text(const Value& value, const std::string& name) {
  Strings known{"{name}"};
  append(known, cell_placeholders());
  const std::string text = value.string();
  for (size_t at = 0; (at = text.find('{', at)) != std::string::npos; ++at) {
    const std::string word = text.substr(at, text.find('}', at) - at + 1);
    const bool alone = text == word || text.ends_with("=" + word);
    const bool near =
        !has_any(text, {" ", "$"}) && word.ends_with('}') &&
        (starts_with_any(word, {"{cuda", "{torch"}) || !typo_hint(word, known).empty());
    if ((alone || near) && !contains(known, word) && !has_any(word, {":", ",", "{}"})) {
      value.fail(fmt::format("has {}, which is not a placeholder", word), suggest(word, known));
    }
  }
  return replace_all(text, "{name}", name);
}

Strings generator_paths(const Value& list, const std::string& name) {
  Strings paths;
  for (const Value& item : list.items()) {
    const std::string path = replace_all(read_path(item), "{name}", name);
    if (!stays_inside(path) || is_one_of(path, {".", "*", "**"}) || has_any(path, {"{", "!"})) {
      item.fail(fmt::format("cannot have \"{}\"", printable(item.string())),
                R"(name files, folders or patterns within the project, like "csrc/gen/*.cu"; )"
                "the only placeholder here is {name}");
    }
    paths.push_back(path);
  }
  return paths;
}

Generator read_generator(const Value& table) {
  table.allow_only({"command", "inputs", "outputs", "env", "requires"});
  Generator generator{.name = table.key(), .origin = table};
  const Value command = table.require("command", R"(["python3", "scripts/generate.py"])");
  if (command.type() != Value::Type::list || command.items().empty()) {
    command.fail("must list a program and its arguments",
                 R"(write it like ["python3", "scripts/generate.py"])");
  }
  for (const Value& word : command.items())
    generator.command.push_back(generator_text(word, generator.name));
  for (const Value& variable : table.find("env").entries()) {
    if (variable.key().empty() || !std::ranges::all_of(variable.key(), is_word_char))
      variable.fail("is not the name of a variable", "use letters, digits and `_`");
    generator.env[variable.key()] = generator_text(variable, generator.name);
  }
  for (const Value& item : table.find("requires").items()) {
    const auto requirement = Requirement::parse(item.string());
    if (!requirement) {
      item.fail(fmt::format("has \"{}\", which is not a requirement", printable(item.string())),
                R"(write it like "jinja2==3.1.6")");
    }
    generator.packages.push_back(requirement->str());
  }
  generator.inputs = generator_paths(table.find("inputs"), generator.name);
  const Value outputs = table.require("outputs", R"(["csrc/generated"])");
  generator.outputs = generator_paths(outputs, generator.name);
  if (generator.outputs.empty()) outputs.fail("is empty", "name the files or folders it writes");
  return generator;
}

}  // namespace

const Strings& cell_placeholders() {
  static const Strings all{"{archs}", "{arch}", "{backend}", "{cuda}", "{torch}"};
  return all;
}

bool Generator::makes(std::string_view path) const {
  return std::ranges::any_of(outputs, [&](auto& output) { return glob_covers(output, path); });
}

bool Generator::may_make(std::string_view pattern) const {
  const Strings wanted = split(pattern, "/");
  return std::ranges::any_of(outputs, [&](const std::string& output) {
    return paths_may_agree(wanted, split(output, "/")) ||
           (!is_native_source(output) && paths_may_agree(wanted, split(output + "/**/*", "/")));
  });
}

bool Generator::mentions(std::string_view placeholder) const {
  return std::ranges::any_of(command, [&](auto& word) { return has(word, placeholder); }) ||
         std::ranges::any_of(env, [&](auto& entry) { return has(entry.second, placeholder); });
}

bool StandIn::matches(std::string_view path) const {
  return (path == pattern || glob_matches(pattern, path)) &&
         std::ranges::none_of(unwanted, [&](auto& other) { return glob_covers(other, path); }) &&
         std::ranges::none_of(taken, [&](const StandIn& other) { return other.matches(path); });
}

bool Generators::make(std::string_view path) const {
  return std::ranges::any_of(all, [&](const Generator& one) { return one.makes(path); });
}

bool Generators::reach(std::string_view path) const {
  const auto below = [&](const std::string& output) { return glob_may_match_below(output, path); };
  return make(path) || std::ranges::any_of(all, [&](const Generator& one) {
           return std::ranges::any_of(one.outputs, below);
         });
}

std::string Generators::add_stand_in(const std::string& pattern, const Strings& unwanted,
                                     const Strings& taken) {
  const auto maker =
      std::ranges::find_if(all, [&](const Generator& one) { return one.may_make(pattern); });
  const auto removes = [&](const std::string& other) { return glob_covers(other, pattern); };
  if (maker == all.end() || is_header(pattern) || std::ranges::any_of(unwanted, removes)) return {};
  if (!is_source(pattern)) {
    if (std::ranges::all_of(maker->outputs, [](auto& output) { return is_header(output); }))
      return {};
    maker->origin.find("outputs").fail(
        fmt::format("may be among the sources {}, whose language is not known beforehand", pattern),
        R"(give that pattern an ending, as in "csrc/*.cu")");
  }
  StandIn stand_in{pattern, unwanted};
  Strings others = unwanted;
  for (const std::string& file : taken) {
    const auto other = stand_ins.find(file);
    if (other == stand_ins.end() ||
        !paths_may_agree(split(pattern, "/"), split(other->second.pattern, "/")))
      continue;
    stand_in.taken.push_back(other->second);
    others.push_back(file);
  }
  std::string name =
      others.empty() ? pattern : fmt::format("(not {}) {}", join(others, ", "), pattern);
  stand_ins[name] = std::move(stand_in);
  return name;
}

Strings Generators::cuda_stand_ins(const Generator& generator) const {
  Strings own;
  for (const auto& [name, stand_in] : stand_ins) {
    if (name.ends_with(".cu") && generator.may_make(stand_in.pattern)) own.push_back(name);
  }
  return own;
}

std::map<std::string, bool> Generators::inputs_of(const Generator& generator,
                                                  SourceTree& tree) const {
  std::map<std::string, bool> files;
  for (const std::string& word : generator.command) {
    const std::string path = fs::path(word.substr(word.find('=') + 1)).lexically_normal();
    if (stays_inside(path) && !make(path) && is_file(tree.root() / path)) files[path] = true;
  }
  const Value list = generator.origin.find("inputs");
  for (const std::string& pattern : generator.inputs) {
    if (make(pattern)) {
      list.fail(fmt::format("names {}, which is also among the `outputs` of a generator", pattern),
                "narrow those; for steps that feed each other, run them from one script");
    }
    if (is_file(tree.root() / pattern)) {
      files[pattern] = true;
      continue;
    }
    // As elsewhere, a folder or a wildcard does not name what git ignores.
    SourceFiles found =
        is_dir(tree.root() / pattern) ? tree.choose(pattern, {.table = ""}) : tree.match(pattern);
    std::erase_if(found, [&](const auto& entry) {
      return entry.second.standing == Standing::ignored || make(entry.first);
    });
    if (found.empty()) {
      list.fail(fmt::format("has \"{}\", which matches no file", pattern),
                "give its path from pyproject.toml; a file that git ignores needs its whole path");
    }
    for (const auto& [path, file] : found) files.emplace(path, false);
  }
  return files;
}

Generators parse_generators(const Value& table) {
  Generators generators;
  for (const Value& entry : table.entries()) {
    if (entry.type() != Value::Type::table) {
      entry.fail("must be a table",
                 "give each generator a name, as in [tool.kernmill.generate.kernels]");
    }
    generators.all.push_back(read_generator(entry));
  }
  return generators;
}

}  // namespace km
