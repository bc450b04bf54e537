#include "cli/grammar.hpp"

#include <CLI/CLI.hpp>
#include <utility>

#include "base/console.hpp"
#include "base/embedded.hpp"
#include "base/error.hpp"

namespace km::cli {
namespace {

// CLI11 keeps them only as text, like "TEXT:{pinned,host}".
Strings choices_of(const CLI::Option& option) {
  const std::string type = option.get_type_name();
  const size_t open = type.find('{');
  if (open == std::string::npos) return {};
  return split(type.substr(open + 1, type.rfind('}') - open - 1), ",");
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

Subcommand Subcommand::command(const char* name, const char* help, bool& json,
                               Action action) const {
  CLI::App* app = app_->add_subcommand(name, help);
  app->add_flag("--json", json, "Print one JSON document");
  (*actions_)[app].action = std::move(action);
  return {app, actions_};
}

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
    if (open == nullptr) offer(next->get_name(), next->get_description());
  }
  return found;
}

Grammar::Grammar()
    : app_(std::make_unique<CLI::App>(
          "Builds compute kernels for a whole matrix of Torch and CUDA versions.", "kernmill")) {
  app_->set_version_flag("--version", fmt::format("kernmill {}", program_version()));
  app_->require_subcommand(0, 1);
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
      throw InputError(error.what(), fmt::format("see `kernmill {}--help`", name));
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
