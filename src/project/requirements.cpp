#include "project/requirements.hpp"

#include <set>

#include "base/error.hpp"
#include "base/process.hpp"
#include "base/url.hpp"
#include "base/utf8.hpp"
#include "project/condition.hpp"
#include "project/settings.hpp"

namespace km {
namespace {

Requirement parse_requirement(std::string_view text, const std::string& origin) {
  const auto requirement = Requirement::parse(trim(text));
  // A file's name is also a valid name for a package, which anyone could register.
  if (!requirement || requirement->name.ends_with(".whl") || requirement->name.ends_with(".txt") ||
      requirement->name.ends_with(".tar.gz")) {
    throw InputError(fmt::format("{} has \"{}\", which is not a requirement", origin,
                                 printable(hide_secrets(trim(text)))),
                     text.ends_with(".txt")
                         ? "write \"-r FILE\" in [tool.kernmill.dependencies] to read a file"
                         : R"(write it like "numpy>=2; python_version < '3.13'" or "name @ URL")");
  }
  return *requirement;
}

bool same_package(const Requirement& a, const Requirement& b) {
  return canonical_name(a.name) == canonical_name(b.name);
}

bool holds(const RequirementList& list, const Requirement& wanted) {
  return std::ranges::any_of(list, [&](Requirement other) {
    if (!same_package(other, wanted)) return false;
    other.name = wanted.name;
    return other.str() == wanted.str();
  });
}

void add(RequirementList& list, const RequirementList& more) {
  for (const Requirement& requirement : more) {
    if (!holds(list, requirement)) list.push_back(requirement);
  }
}

// Where `mark` starts a word, or the text's length.
size_t find_word(std::string_view line, std::string_view mark) {
  size_t at = line.find(mark);
  while (at != std::string_view::npos && at > 0 && line[at - 1] != ' ' && line[at - 1] != '\t') {
    at = line.find(mark, at + 1);
  }
  return std::min(at, line.size());
}

// The file that a `-r` line names.
std::optional<std::string> included_file(std::string_view line) {
  for (const std::string_view option : {"--requirement=", "--requirement", "-r"}) {
    if (!line.starts_with(option)) continue;
    std::string_view name = trim(line.substr(option.size()));
    if (name.size() > 1 && has("\"'", name.substr(0, 1)) && name.back() == name[0]) {
      name = name.substr(1, name.size() - 2);
    }
    return replace_all(name, "\\", "/");
  }
  return std::nullopt;
}

// Reads one list whose items are lines of a requirements file.
struct LineReader {
  const fs::path& root;
  RequirementList found;
  std::set<fs::path> seen;
  Strings files;

  void read_line(std::string_view written, const fs::path& dir, const std::string& origin) {
    const std::string_view line = trim(written.substr(0, find_word(written, "#")));
    if (const auto name = included_file(line)) {
      read_lines((dir / *name).lexically_normal(), origin);
    } else if (starts_with_any(line, {"-e", "--editable"})) {
      throw InputError(origin + " has an editable requirement, which a wheel cannot state",
                       "name the package instead, or move that line to another file");
    } else if (!line.empty() && !line.starts_with('-')) {
      add(found, {parse_requirement(line.substr(0, find_word(line, "--")), origin)});
    }
  }

  void read_lines(const fs::path& file, const std::string& origin) {
    const std::string text = read_named_text(root / file, origin);
    if (!seen.insert(fs::canonical(root / file)).second) return;
    files.push_back(file);
    std::string joined;
    const auto rows = lines(text);
    for (size_t i = 0, first = 0; i < rows.size(); ++i) {
      if (joined.empty()) first = i;
      joined += rows[i];
      if (joined.ends_with('\\') && !trim(rows[i]).starts_with('#')) {
        joined.pop_back();
        if (i + 1 < rows.size()) continue;
      }
      read_line(std::exchange(joined, ""), file.parent_path(),
                fmt::format("{}:{}:", display_path(root / file), first + 1));
    }
  }
};

RequirementList read_lines(const fs::path& root, const Value& list, Strings& files) {
  LineReader reader{root};
  for (const Value& item : list.items()) reader.read_line(item.string(), "", item.where());
  append_new(files, reader.files);
  return reader.found;
}

RequirementList read_list(const Value& list) {
  RequirementList found;
  for (const Value& item : list.items())
    add(found, {parse_requirement(item.string(), item.where())});
  return found;
}

std::string read_extra_name(const Value& entry) {
  if (!is_valid_name(entry.key())) {
    entry.fail("is not a valid name for an extra", "use letters and digits, with `-` between them");
  }
  return canonical_name(entry.key());
}

// As markers, so that all wheels of a release state the same and a lock file can hold it.
RequirementList only_on(const Condition& condition, RequirementList list) {
  static const std::map<std::string, std::string> markers{
      {"x86_64", "platform_machine == 'x86_64' or platform_machine == 'AMD64'"},
      {"aarch64",
       "platform_machine == 'aarch64' or platform_machine == 'arm64' or platform_machine == "
       "'ARM64'"},
      {"linux", "sys_platform == 'linux'"},
      {"windows", "sys_platform == 'win32'"},
      {"darwin", "sys_platform == 'darwin'"}};
  for (Requirement& requirement : list) {
    for (const std::string& word : {condition.cpu, condition.os}) {
      if (!word.empty()) requirement = requirement.when(Marker::parse(markers.at(word)).value());
    }
  }
  return list;
}

void check_compatible(const Requirement& own, const Requirement& added, const Value& project) {
  if (own.marker || !same_package(own, added) || added.specifiers.specifiers.size() != 1) return;
  const Specifier& pin = added.specifiers.specifiers[0];
  if (pin.op != "==") return;
  // A pin such as ==2.11.* leaves the patch open, and any pin the local label.
  SpecifierSet bounds = own.specifiers;
  for (Specifier& bound : bounds.specifiers)
    bound.text = bound.text.substr(0, bound.text.find('+'));
  for (int patch = 0; patch < 10; ++patch) {
    const auto version = PyVersion::parse(replace_all(pin.text, "*", std::to_string(patch)));
    if (!version || bounds.contains(*version)) return;
  }
  project.fail(
      fmt::format("requires {}, but the wheel would be built for {}", own.str(), added.str()),
      "build for a version that the project allows, or widen the requirement");
}

}  // namespace

Requirements Requirements::narrowed(const WheelFlavor& flavor) const {
  Strings chosen{"all", flavor.backend};
  if (flavor.cuda)
    append(chosen, {fmt::format("cu{}", flavor.cuda->major()), flavor.backend_tag()});
  Requirements result{.scopes = {{"all", {}}}, .extras = extras};
  for (const std::string& scope : chosen) {
    if (scopes.contains(scope)) add(result.scopes["all"], scopes.at(scope));
  }
  for (const auto& [scope, list] : scopes) {
    if (flavor.backend.empty() && scope != "all") add(result.extras[scope], list);
  }
  return result;
}

Requirements read_requirements(const Distribution& distribution) {
  Requirements result;
  result.scopes["all"] = read_list(distribution.project().find("dependencies"));
  for (const Value& extra : distribution.project().find("optional-dependencies").entries()) {
    if (!result.extras.emplace(read_extra_name(extra), read_list(extra)).second) {
      extra.fail("repeats an extra in another spelling", "merge the two lists");
    }
  }
  for (const Value& entry : distribution.setting("dependencies").entries()) {
    if (entry.key() != "extras") {
      const Condition condition = entry.key() == "all"
                                      ? Condition()
                                      : read_condition(entry, known_backends(), {"all", "extras"});
      distribution.require_dynamic("dependencies", "[tool.kernmill.dependencies] adds some");
      add(result.scopes[condition.compute.empty() ? "all" : condition.compute],
          only_on(condition, read_lines(distribution.root, entry, result.files)));
      continue;
    }
    distribution.require_dynamic("optional-dependencies", "[tool.kernmill.dependencies] adds some");
    for (const Value& extra : entry.entries()) {
      add(result.extras[read_extra_name(extra)],
          read_lines(distribution.root, extra, result.files));
    }
  }
  if (distribution.kernel) {
    for (const auto& [scope, names] : distribution.kernel->requirements) {
      add_cell_requirements(distribution, names, result.scopes[scope]);
    }
  }
  return result;
}

void add_cell_requirements(const Distribution& distribution, const Strings& added,
                           RequirementList& requirements) {
  for (const std::string& text : added) {
    const Requirement requirement = parse_requirement(text, "the cell");
    bool stated = holds(requirements, requirement) ||
                  contains(own_requirements(distribution.setting("wheel")), requirement.name);
    for (const Requirement& own : requirements) {
      check_compatible(own, requirement, distribution.project());
      stated |= requirement.specifiers.empty() && !own.marker && same_package(own, requirement);
    }
    if (stated) continue;
    // Installers trust a static list without asking the backend, and would miss this one.
    if (distribution.backend().string_or("") == kBackend) {
      distribution.require_dynamic("dependencies", "the wheel requires " + text);
    }
    requirements.push_back(requirement);
  }
}

}  // namespace km
