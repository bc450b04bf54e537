#include "cli/usage.hpp"

#include <map>

namespace km::cli {
namespace {

std::string synopsis(const Usage& usage) {
  std::string text = usage.name + (usage.commands.empty() ? "" : " [COMMAND]") + " [FLAGS]";
  for (const ArgumentUsage& argument : usage.arguments) {
    if (!argument.positional) continue;
    text += argument.required ? " " + argument.form : " [" + argument.form + "]";
  }
  return text;
}

std::string last_word(const std::string& name) { return name.substr(name.rfind(' ') + 1); }

std::string help_row(const std::string& form, const std::string& help) {
  constexpr size_t kColumn = 30;
  constexpr size_t kWidth = 100;
  std::string text;
  std::string row = "  " + form;
  for (const std::string& word : split(help, " ")) {
    const bool first = text.empty() && row.size() == form.size() + 2;
    if (first ? row.size() + 2 > kColumn : row.size() + 1 + word.size() > kWidth) {
      text += row + "\n";
      row.clear();
    }
    row.resize(std::max(row.size() + 1, kColumn), ' ');
    row += word;
  }
  return text + row + "\n";
}

std::string meaning_of(const ArgumentUsage& argument) {
  return argument.help + (argument.required && !argument.positional ? " (required)" : "") +
         (argument.excludes.empty() ? "" : ". Not with " + join(argument.excludes, ", "));
}

// Help is plain text, in which only backticks are markup.
std::string as_markdown(const std::string& text) {
  std::string out;
  bool code = false;
  for (const char c : text) {
    code = code != (c == '`');
    if (!code && has("<*[\\", {&c, 1})) out += '\\';
    out += c;
  }
  return out;
}

std::string link_to_command(const std::string& name) {
  return fmt::format("[`{}`](#{})", name.substr(name.find(' ') + 1), replace_all(name, " ", "-"));
}

class ReferenceWriter {
 public:
  std::string sections;

  void add(const Usage& usage) {
    sections += fmt::format("\n## {}\n\n{}.\n", usage.name, as_markdown(usage.help));
    add_arguments(usage);
    if (!usage.aliases.empty()) sections += "\nAlso named `" + join(usage.aliases, "`, `") + "`.\n";
    if (!usage.footer.empty()) sections += "\n" + as_markdown(usage.footer) + "\n";
    for (const Usage& command : usage.commands) add(command);
  }

 private:
  // A flag is described under the first command that has it.
  void add_arguments(const Usage& usage) {
    std::string list;
    std::map<std::string, Strings> repeated;
    for (const ArgumentUsage& argument : usage.arguments) {
      if (is_one_of(argument.form, {"-h, --help", "--json"})) continue;
      const auto row =
          fmt::format("- `{}`: {}\n", argument.form, as_markdown(meaning_of(argument)));
      const auto [first, is_new] = first_with_.emplace(row, usage.name);
      if (is_new || argument.positional) {
        list += row;
        own_flags_[usage.name] += argument.positional ? 0 : 1;
      } else {
        const std::string from_name = argument.form.substr(argument.form.find("--") + 2);
        repeated[first->second].push_back("`--" + split(from_name, " [,")[0] + "`");
      }
    }
    if (!list.empty()) sections += "\n" + list;
    for (const auto& [name, flags] : repeated) {
      sections += fmt::format("\nFrom {}: {}.\n", link_to_command(name),
                              flags.size() == own_flags_[name] ? "every flag" : join(flags, ", "));
    }
  }

  std::map<std::string, std::string> first_with_;
  std::map<std::string, size_t> own_flags_;
};

}  // namespace

std::string help_text(const Usage& usage) {
  std::string commands;
  std::string positionals;
  std::string flags;
  for (const Usage& command : usage.commands) {
    Strings names{last_word(command.name)};
    append(names, command.aliases);
    commands += help_row(join(names, ", "), command.help);
  }
  for (const ArgumentUsage& argument : usage.arguments) {
    (argument.positional ? positionals : flags) += help_row(argument.form, meaning_of(argument));
  }
  const auto part = [](const char* title, const std::string& rows) {
    return rows.empty() ? "" : title + rows;
  };
  return fmt::format("{}\n\nUsage: {}\n", usage.help, synopsis(usage)) +
         part("\nCommands:\n", commands) + part("\nArguments:\n", positionals) +
         part("\nFlags:\n", flags) + (usage.footer.empty() ? "" : "\n" + usage.footer + "\n");
}

std::string reference_page(const Usage& program, const std::string& opening) {
  ReferenceWriter writer;
  Strings index;
  for (const Usage& command : program.commands) {
    writer.add(command);
    index.push_back(link_to_command(command.name));
  }
  writer.sections.pop_back();
  return opening + "\n\nCommands: " + join(index, ", ") + ".\n" + writer.sections;
}

}  // namespace km::cli
