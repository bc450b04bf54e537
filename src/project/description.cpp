#include "project/description.hpp"

#include "base/console.hpp"
#include "base/glob.hpp"
#include "base/process.hpp"
#include "base/url.hpp"
#include "base/utf8.hpp"
#include "project/source_tree.hpp"
#include "pypack/pep440.hpp"
#include "pypack/spdx.hpp"

namespace km {
namespace {

std::string read_line(const Value& value) {
  const std::string text(trim(value.string()));
  if (has_any(text, {"\n", "\r"})) value.fail("has more than one line", "write it on one");
  return text;
}

Strings read_lines(const Value& list) {
  Strings texts;
  for (const Value& item : list.items()) append_new(texts, {read_line(item)});
  return texts;
}

// Empty for an ending that says nothing.
std::string content_type_of(const fs::path& file) {
  const std::string ending = lower(file.extension().native());
  if (is_one_of(ending, {".md", ".markdown"})) return "text/markdown";
  if (ending == ".rst") return "text/x-rst";
  return ending == ".txt" ? "text/plain" : "";
}

std::string read_address(const Value& email, const std::string& name) {
  const std::string address = read_line(email);
  const size_t at = address.find('@');
  if (at == 0 || at == std::string::npos || at + 1 == address.size() ||
      address.find_first_of(" \t,<>\"@", at + 1) != std::string::npos ||
      address.find_first_of(" \t,<>\"") < at) {
    email.fail("is not a mail address", "write it like \"name@example.org\"");
  }
  if (name.empty()) return address;
  if (name.find_first_of("()<>[]:;@\\,.\"") == std::string::npos) {
    return fmt::format("{} <{}>", name, address);
  }
  return fmt::format("\"{}\" <{}>", replace_all(replace_all(name, "\\", "\\\\"), "\"", "\\\""),
                     address);
}

class DescriptionReader {
 public:
  explicit DescriptionReader(const Distribution& distribution)
      : root_(distribution.root), distribution_(distribution), project_(distribution.project()) {}

  Description read() {
    if (const Value summary = project_.find("description")) add("Summary", read_line(summary));
    add("Keywords", join(read_lines(project_.find("keywords")), ","));
    read_people("authors", "Author");
    read_people("maintainers", "Maintainer");
    read_license();
    read_license_files();
    for (const std::string& text : read_lines(project_.find("classifiers")))
      add("Classifier", text);
    read_urls();
    read_python();
    read_import_names("import-names", "Import-Name");
    read_import_names("import-namespaces", "Import-Namespace");
    read_readme();
    if (!project_) describe_kernel(*distribution_.kernel);
    result_.entry_points = entry_points_text(project_);
    return std::move(result_);
  }

 private:
  void add(std::string key, std::string value) {
    if (!value.empty()) result_.fields.add(std::move(key), std::move(value));
  }

  std::string read_text(const std::string& path, const std::string& origin) {
    append_new(result_.files, {path});
    return read_named_text(root_ / path, origin);
  }

  // Of a table with either `file` or `text`.
  std::string file_or_text(const Value& table) {
    const Value file = table.find("file");
    if (bool(file) == bool(table.find("text"))) {
      table.fail("needs exactly one of `file` and `text`", "keep one of them");
    }
    return file ? read_text(read_path(file), file.where()) : table.find("text").string();
  }

  void read_people(const char* key, const std::string& header) {
    Strings names;
    Strings addresses;
    for (const Value& person : project_.find(key).items()) {
      if (person.type() != Value::Type::table || person.entries().empty()) {
        person.fail("must hold tables with a `name`, an `email` or both",
                    R"(write each like { name = "...", email = "..." })");
      }
      person.allow_only({"name", "email"});
      const std::string name = person.find("name") ? read_line(person.find("name")) : "";
      if (const Value email = person.find("email")) {
        addresses.push_back(read_address(email, name));
      } else {
        names.push_back(name);
      }
    }
    add(header, join(names, ", "));
    add(header + "-email", join(addresses, ", "));
  }

  void read_license() {
    const Value license = project_.find("license");
    if (license.type() == Value::Type::table) {
      license.allow_only({"file", "text"});
      if (project_.find("license-files")) {
        license.fail("cannot be a table beside `license-files`",
                     "write an SPDX expression, like `license = \"MIT\"`");
      }
      const std::string text = file_or_text(license);
      add("License", std::string(trim(text)));
      if (const Value file = license.find("file"); file && stays_inside(read_path(file))) {
        result_.licenses[read_path(file)] = text;
      }
    } else if (license) {
      read_expression(license);
    } else if (distribution_.kernel && distribution_.is_dynamic("license")) {
      // The Hub has names of its own, such as "other".
      const std::string& name = distribution_.kernel->license;
      const auto expression = LicenseExpression::parse(name);
      const bool known = expression && expression->unknown.empty();
      add(known ? "License-Expression" : "License", known ? expression->text : name);
    }
  }

  void read_expression(const Value& license) {
    const auto expression = LicenseExpression::parse(license.string());
    if (!expression) {
      license.fail(fmt::format("is not an SPDX expression: \"{}\"", printable(license.string())),
                   R"(write it like "Apache-2.0", "MIT OR BSD-3-Clause" or "LicenseRef-Own")");
    }
    for (const std::string& name : expression->unknown) {
      console::warning(fmt::format("{} names {}: check that SPDX lists it, or PyPI will refuse it",
                                   license.where(), name));
    }
    add("License-Expression", expression->text);
  }

  // "**/LICENSE" is not meant for what git ignores, unless nothing else matches.
  static Strings license_files(SourceTree& tree, const std::string& pattern) {
    Strings paths;
    Strings ignored;
    for (const auto& [path, file] : tree.match(pattern))
      (file.standing == Standing::ignored ? ignored : paths).push_back(path);
    return paths.empty() ? ignored : paths;
  }

  void read_license_files() {
    SourceTree tree(root_);
    const Value patterns = project_.find("license-files");
    for (const Value& item : patterns.items()) {
      const std::string pattern = read_path(item);
      if (!stays_inside(pattern)) {
        item.fail(fmt::format("names {}, which is outside the project", pattern),
                  "copy or link the file into the project");
      }
      const Strings paths = license_files(tree, pattern);
      if (paths.empty()) {
        item.fail(fmt::format("has \"{}\", which matches no file", pattern),
                  "give the path from the folder of pyproject.toml");
      }
      for (const std::string& path : paths) result_.licenses[path] = read_text(path, item.where());
    }
    if (!patterns) {
      for (const char* pattern : {"LICEN[CS]E*", "COPYING*", "NOTICE*", "AUTHORS*"}) {
        for (const auto& [path, file] : tree.match(pattern)) {
          if (file.standing != Standing::ignored) result_.licenses[path] = read_file(root_ / path);
        }
      }
    }
    for (const auto& [path, text] : result_.licenses) {
      add("License-File", path);
      append_new(result_.files, {path});
    }
  }

  void read_urls() {
    for (const Value& entry : project_.find("urls").entries()) {
      if (trim(entry.key()).empty() || count_characters(entry.key()) > 32 ||
          has_any(entry.key(), {",", "\n", "\r"})) {
        entry.fail("is not a valid label", "use up to 32 characters, and no comma");
      }
      const std::string url = read_line(entry);
      if (!has(url, ":") || has(url, " ")) entry.fail("is not a URL", "start it with https://");
      add("Project-URL", fmt::format("{}, {}", entry.key(), url));
    }
  }

  void read_python() {
    const Value python = project_.find("requires-python");
    if (!python) return;
    const auto specifiers = SpecifierSet::parse(python.string());
    if (!specifiers) python.fail("is not a range of versions", "write it like \">=3.10\"");
    add("Requires-Python", specifiers->str());
  }

  void read_import_names(const char* key, const char* header) {
    for (const Value& item : project_.find(key).items()) {
      const std::string text = read_line(item);
      const size_t mark = text.find(';');
      if (!is_dotted_identifier(trim(text.substr(0, mark))) ||
          (mark != std::string::npos && trim(text.substr(mark + 1)) != "private")) {
        item.fail(fmt::format("has \"{}\", which cannot be imported", printable(text)),
                  R"(write it like "package" or "_package; private")");
      }
      add(header, text);
    }
  }

  void read_readme() {
    const Value readme = project_.find("readme");
    if (!readme) return;
    std::string type;
    if (readme.type() == Value::Type::table) {
      readme.allow_only({"file", "text", "content-type"});
      const Value given = readme.require("content-type", "\"text/markdown\"");
      type = read_line(given);
      if (!is_one_of(lower(trim(type.substr(0, type.find(';')))),
                     {"text/markdown", "text/x-rst", "text/plain"})) {
        given.fail("is not a type that indexes show",
                   "use text/markdown, text/x-rst or text/plain");
      }
      result_.fields.body = file_or_text(readme);
    } else {
      result_.fields.body = read_text(read_path(readme), readme.where());
      type = content_type_of(readme.string());
      if (type.empty()) {
        readme.fail("has an ending that does not tell its format",
                    R"(write `readme = { file = "...", content-type = "text/plain" }`)");
      }
    }
    add("Description-Content-Type", type);
  }

  void describe_kernel(const KernelDefaults& kernel) {
    if (starts_with_any(kernel.source, {"https://", "http://"}) &&
        hide_secrets(kernel.source) == kernel.source) {
      add("Project-URL", "Source, " + kernel.source);
    }
    add("Description-Content-Type", "text/markdown");
    if (is_file(root_ / "README.md") &&
        SourceTree(root_).standing("README.md") != Standing::ignored)
      result_.fields.body = read_text("README.md", "the wheel");
    if (trim(result_.fields.body).empty()) result_.fields.body = fmt::format("# {}\n", kernel.name);
  }

  const fs::path& root_;
  const Distribution& distribution_;
  const Value project_;
  Description result_;
};

bool is_plain_name(std::string_view name) {
  return !name.empty() && name.find_first_not_of('.') != std::string_view::npos &&
         std::ranges::all_of(name, [](char c) {
           return is_word_char(c) || c == '.' || c == '-' || c == '+' || (c & 0x80) != 0;
         });
}

// A script's name becomes a file's; any other only has to survive an INI reader.
void check_name(const Value& entry, bool script) {
  const std::string& name = entry.key();
  const bool readable = !name.empty() && trim(name) == name && !has_any(name, {"=", "\n", "\r"}) &&
                        !starts_with_any(name, {"[", "#", ";"});
  if (script ? !is_plain_name(name) : !readable) {
    entry.fail("is not a valid name for an entry point", "use letters, digits, `-`, `_` and `.`");
  }
}

std::string read_reference(const Value& entry, bool script) {
  const std::string text(trim(entry.string()));
  const size_t extras = text.ends_with(']') ? text.find('[') : std::string::npos;
  const std::string_view reference = trim(std::string_view(text).substr(0, extras));
  const size_t colon = reference.find(':');
  const bool object = colon == std::string_view::npos
                          ? !script
                          : is_dotted_identifier(trim(reference.substr(colon + 1)));
  if (!object || !is_dotted_identifier(trim(reference.substr(0, colon))) ||
      has_any(text, {"\n", "\r"})) {
    entry.fail(fmt::format("cannot be \"{}\"", printable(text)),
               "write it like \"package.module:function\"");
  }
  return text;
}

std::string section(std::string_view group, const Value& table, bool scripts) {
  std::string rows;
  for (const Value& entry : table.entries()) {
    if (entry.type() == Value::Type::table) {
      entry.fail("is a nested table", "put a name that has dots in quotes");
    }
    check_name(entry, scripts);
    rows += fmt::format("{} = {}\n", entry.key(), read_reference(entry, scripts));
  }
  return rows.empty() ? "" : fmt::format("[{}]\n{}\n", group, rows);
}

}  // namespace

Description describe(const Distribution& distribution) {
  return DescriptionReader(distribution).read();
}

bool is_dotted_identifier(std::string_view text) {
  const Strings names = split(text, ".");
  return !names.empty() && join(names, ".") == text &&
         std::ranges::all_of(names, [](const std::string& name) {
           const auto letter = [](char c) { return is_word_char(c) || (c & 0x80) != 0; };
           return !parse_number(name.substr(0, 1)) && std::ranges::all_of(name, letter);
         });
}

std::string entry_points_text(const Value& project) {
  std::string text = section("console_scripts", project.find("scripts"), true) +
                     section("gui_scripts", project.find("gui-scripts"), true);
  for (const Value& group : project.find("entry-points").entries()) {
    if (is_one_of(group.key(), {"console_scripts", "gui_scripts"})) {
      group.fail("is not allowed there", "use [project.scripts] or [project.gui-scripts]");
    }
    if (!is_plain_name(group.key())) {
      group.fail("is not a valid name for a group", "use letters, digits, `_` and `.`");
    }
    text += section(group.key(), group, false);
  }
  return text;
}

}  // namespace km
