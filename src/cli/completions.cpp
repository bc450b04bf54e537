// The shells' scripts only pass the words typed so far back to us, so they never fall behind.
#include "base/embedded.hpp"
#include "base/error.hpp"
#include "cli/builder.hpp"
#include "cli/commands.hpp"
#include "pipeline/settings.hpp"

namespace km::cli {
namespace {

struct CompletionOptions {
  std::string shell;
  Strings words;
  bool json = false;
};

int completions(const CompletionOptions& options, const Subcommand& root) {
  if (options.shell.empty() == options.words.empty())
    throw InputError("completions needs one shell", "name bash, zsh or fish");
  std::string text;
  if (!options.shell.empty()) text = embedded("completions/" + options.shell);
  const Strings& words = options.words;
  text += words.size() > 1 && words[0] == kBuilderName
              ? complete_builder({words.begin() + 1, words.end()})
              : completion_rows(root, words);
  if (options.json) text = to_json(Value::table().set("format", 1).set("text", text));
  if (!text.empty()) print(text);
  return 0;
}

}  // namespace

std::string completion_rows(const Subcommand& root, const Strings& words) {
  std::string text;
  for (const auto& [word, help] : root.complete(words))
    text += help.empty() ? word + "\n" : fmt::format("{}\t{}\n", word, help);
  return text;
}

void add_completions(Subcommand root) {
  const auto options = std::make_shared<CompletionOptions>();
  const Subcommand command =
      root.command("completions", "Print a shell's completion script", options->json,
                   [=] { return completions(*options, root); });
  command.option("SHELL", options->shell, "The shell").choices({"bash", "zsh", "fish"});
  command.rest(options->words, "With words after --, prints what the last of them may become.");
}

}  // namespace km::cli
