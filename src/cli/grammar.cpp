#include "cli/grammar.hpp"

#include <CLI/CLI.hpp>
#include <utility>

#include "base/console.hpp"
#include "base/embedded.hpp"
#include "base/error.hpp"
#include "cli/usage.hpp"

namespace km::cli {
namespace {

// CLI11 keeps them only as text, like "TEXT:{pinned,host}".
Strings choices_of(const CLI::Option& option) {
  const std::string type = option.get_type_name();
  const size_t open = type.find('{');
  if (open == std::string::npos) return {};
  return split(type.substr(open + 1, type.rfind('}') - open - 1), ",");
}

std::string form_of(const CLI::Option& option) {
  const Strings choices = choices_of(option);
  const std::string type = option.get_type_name().substr(0, option.get_type_name().find(':'));
  const std::string value = !choices.empty() ? join(choices, "|") : type == "UINT" ? "N" : type;
  if (!option.nonpositional()) {
    return (value == "TEXT" ? option.get_name() : value) +
           (option.get_items_expected_max() > 1 ? "..." : "");
  }
  Strings names;
  for (const std::string& name : option.get_snames()) names.push_back("-" + name);
  for (const std::string& name : option.get_lnames()) names.push_back("--" + name);
  if (!option.get_option_text().empty()) return join(names, ", ") + option.get_option_text();
  return join(names, ", ") + (option.get_items_expected_max() == 0 ? "" : " " + value);
}

Usage usage_of(const CLI::App& app) {
  Usage usage{.name = app.get_name(),
              .aliases = app.get_aliases(),
              .help = app.get_description(),
              .footer = app.get_footer()};
  for (const CLI::App* up = app.get_parent(); up != nullptr; up = up->get_parent()) {
    usage.name = up->get_name() + " " + usage.name;
  }
  for (const CLI::Option* option : app.get_options()) {
    if (option->get_group().empty()) continue;
    Strings excludes;
    for (const CLI::Option* other : option->get_excludes()) excludes.push_back(other->get_name());
    std::ranges::sort(excludes);
    usage.arguments.push_back({form_of(*option), option->get_description(),
                               !option->nonpositional(), option->get_required(), excludes});
  }
  for (const CLI::App* command : app.get_subcommands({})) {
    if (!command->get_group().empty()) usage.commands.push_back(usage_of(*command));
  }
  return usage;
}

// A hidden flag. The page is printed as the version is.
void add_reference_flag(CLI::App& app, const std::string& opening) {
  const auto show = [&app, opening] {
    throw CLI::CallForVersion(reference_page(usage_of(app), opening), 0);
  };
  app.add_flag_callback("--reference", show)->group("");
}

}  // namespace

Flag Flag::value_name(const char* name) const { return Flag(option_->type_name(name)); }
Flag Flag::usage(const char* text) const { return Flag(option_->option_text(text)); }
Flag Flag::required() const { return Flag(option_->required()); }
Flag Flag::divided_by_commas() const { return Flag(option_->delimiter(',')); }
Flag Flag::excludes(const char* name) const { return Flag(option_->excludes(name)); }
Flag Flag::hidden(bool hide) const { return hide ? Flag(option_->group("")) : *this; }
Flag Flag::choices(const Strings& choices) const {
  return Flag(option_->check(CLI::IsMember(choices)));
}

Flag Flag::accepts(const char* what, bool (*test)(const std::string&)) const {
  return Flag(option_->check([=](const std::string& value) {
    return test(value) ? "" : fmt::format("\"{}\" is not {}", value, what);
  }));
}

Subcommand Subcommand::verb(const char* name, const char* help, Action action) const {
  CLI::App* app = app_->add_subcommand(name, help);
  (*actions_)[app].action = std::move(action);
  return {app, actions_};
}

Subcommand Subcommand::command(const char* name, const char* help, bool& json,
                               Action action) const {
  const Subcommand command = verb(name, help, std::move(action));
  command.flag("--json", json, "Print one JSON document");
  return command;
}

Subcommand Subcommand::hidden() const { return {app_->group(""), actions_}; }

Subcommand Subcommand::alias(const char* name) const { return {app_->alias(name), actions_}; }

Flag Subcommand::flag(const char* names, bool& value, const char* help) const {
  return Flag(app_->add_flag(names, value, help));
}

Flag Subcommand::flag(const char* names, std::string& value, const char* help) const {
  return Flag(app_->add_flag(names, value, help));
}

Flag Subcommand::option(const char* names, std::string& value, const char* help) const {
  return Flag(app_->add_option(names, value, help));
}

Flag Subcommand::option(const char* names, Strings& values, const char* help) const {
  return Flag(app_->add_option(names, values, help));
}

Flag Subcommand::count(const char* names, unsigned& value, const char* help) const {
  return Flag(app_->add_option(names, value, help)->check(CLI::Range(1, 4096).description("")));
}

Flag Subcommand::list(const char* names, Strings& values, const char* help) const {
  return Flag(app_->add_option(names, values, help)->allow_extra_args(false)->type_name("LIST"));
}

Flag Subcommand::list(const char* names, const std::function<void(const Strings&)>& take,
                      const char* help) const {
  return Flag(app_->add_option_function<Strings>(names, take, help)->allow_extra_args(false));
}

void Subcommand::rest(Strings& values, const char* help) const {
  app_->footer(help);
  actions_->at(app_).rest = &values;
}

std::map<std::string, std::string> Subcommand::complete(const Strings& words) const {
  std::map<std::string, std::string> found;
  if (words.empty()) return found;
  const CLI::App* app = app_;
  const CLI::Option* open = nullptr;  // a flag that awaits its value
  for (size_t i = 0; i + 1 < words.size(); ++i) {
    if (words[i] == "--") return found;
    if (words[i] == "=" || std::exchange(open, nullptr) != nullptr) continue;  // bash splits at =
    for (const CLI::App* next : app->get_subcommands({})) {
      if (next->check_name(words[i])) app = next;
    }
    if (words[i].starts_with('-')) open = app->get_option_no_throw(words[i]);
    if (open != nullptr && open->get_items_expected_max() == 0) open = nullptr;
  }
  const auto offer = [&](const std::string& word, const std::string& help = "") {
    if (word.starts_with(words.back())) found[word] = help;
  };
  const bool flag = open == nullptr && words.back().starts_with('-');
  for (const CLI::Option* option : app->get_options()) {
    if (option == open || (open == nullptr && option->get_positional())) {
      for (const std::string& choice : choices_of(*option)) offer(choice);
    } else if (flag && !option->get_group().empty()) {
      for (const std::string& name : option->get_lnames())
        offer("--" + name, option->get_description());
    }
  }
  for (const CLI::App* next : app->get_subcommands({})) {
    if (open == nullptr && !next->get_group().empty())
      offer(next->get_name(), next->get_description());
  }
  return found;
}

Grammar::Grammar()
    : app_(std::make_unique<CLI::App>(
          "Builds compute kernels for a whole matrix of Torch and CUDA versions.", "kernmill")) {
  app_->set_version_flag("--version", fmt::format("kernmill {}", program_version()));
  app_->require_subcommand(0, 1);
  app_->formatter_fn([](const CLI::App* app, const std::string&, CLI::AppFormatMode) {
    return help_text(usage_of(*app));
  });
  add_reference_flag(
      *app_,
      "<!-- Written by `make reference`, from the declarations in src/cli. -->\n"
      "# Command reference\n\n"
      "Every command takes `--help`, and all but [`kernel-builder`](kernel-builder.md) take\n"
      "`--json`. [Building](commands.md) has the exit statuses and the environment variables.");
}

Grammar::Grammar(const char* name, const char* description, const std::string& version)
    : app_(std::make_unique<CLI::App>(description, name)) {
  app_->set_version_flag("-V,--version", version);
  app_->require_subcommand(0, 1);
  add_reference_flag(*app_, fmt::format("# {}\n\n{}", name, description));
}

Grammar::~Grammar() = default;

int Grammar::run(int argc, char** argv) {
  char** const dashes = std::find(argv, argv + argc, std::string_view("--"));
  for (const auto& [app, handler] : actions_) {
    if (handler.rest == nullptr || dashes >= argv + argc || app->get_name() != argv[1]) continue;
    handler.rest->assign(dashes + 1, argv + argc);
    argc = static_cast<int>(dashes - argv);
  }
  try {
    app_->parse(argc, argv);
  } catch (const CLI::Success& done) {
    return app_->exit(done);
  } catch (const CLI::ParseError& error) {
    const auto chosen = app_->get_subcommands();
    if (!chosen.empty() || argc < 2 || argv[1][0] == '-') {
      const std::string name = chosen.empty() ? "" : chosen[0]->get_name() + " ";
      throw InputError(error.what(), fmt::format("see `{} {}--help`", app_->get_name(), name));
    }
    Strings names;
    for (const CLI::App* known : app_->get_subcommands({})) names.push_back(known->get_name());
    throw InputError(fmt::format("there is no command `{}`", argv[1]), suggest(argv[1], names));
  }
  const CLI::App* chosen = app_.get();
  while (!chosen->get_subcommands().empty()) chosen = chosen->get_subcommands()[0];
  if (chosen != app_.get()) return actions_.at(chosen).action();
  console::print(app_->help());
  return 2;
}

}  // namespace km::cli
