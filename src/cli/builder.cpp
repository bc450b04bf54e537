#include "cli/builder.hpp"

#include "base/embedded.hpp"
#include "base/process.hpp"
#include "cli/builder_verbs.hpp"
#include "pipeline/settings.hpp"
#include "project/build_toml.hpp"

namespace km::cli {
namespace {

constexpr const char* kBuilderHelp = "Take the verbs and flags of Hugging Face's kernel-builder";

void add_completions_verb(Subcommand root) {
  const auto shell = std::make_shared<std::string>();
  const auto words = std::make_shared<Strings>();
  const Subcommand verb = root.verb("completions", "Print a shell's completion script", [=] {
    if (shell->empty() == words->empty())
      throw InputError("completions needs one shell", "name bash, elvish, fish, powershell or zsh");
    std::string text = completion_rows(root, *words);
    if (!shell->empty()) {
      text = replace_all(embedded("completions/" + *shell), "_kernmill", "_kernel_builder");
      text = replace_all(text, "kernmill", kBuilderName);
      // zsh names the function after the file that it is loaded from.
      text = replace_all(text, "== _kernel_builder", "== _kernel[-_]builder");
    }
    if (!text.empty()) print(text);
    return 0;
  });
  verb.option("SHELL", *shell, "The shell")
      .choices({"bash", "elvish", "fish", "powershell", "zsh"});
  verb.rest(*words, "With words after --, prints what the last of them may become.");
}

[[noreturn]] void refuse_skills() {
  throw Error("kernmill has no skills to install: they are kernel-builder's own guides",
              "run `skills add` with Hugging Face's kernel-builder; every other verb works here");
}

class BuilderGrammar : public Grammar {
 public:
  BuilderGrammar()
      : Grammar(kBuilderName, "Builds and uploads Hub kernels with kernmill, and without Nix.",
                fmt::format("{} {} (kernmill)", kBuilderName, program_version())) {
    for (const auto add : {add_project_verbs, add_build_verbs, add_upload_verb, add_check_verbs,
                           add_pyproject_verbs, add_shell_verbs, add_completions_verb})
      add(root());
    add_verb(root(), "skills", "Not offered: it installs kernel-builder's own guides",
             refuse_skills);
  }
};

}  // namespace

Subcommand add_verb(Subcommand root, const char* name, const char* help,
                    std::function<void()> action) {
  return root.verb(name, help, [action = std::move(action)] {
    try {
      action();
    } catch (const InputError& error) {
      throw Error(error.what(), error.hint());
    }
    return 0;
  });
}

Subcommand add_folder_verb(Subcommand root, const char* name, const char* help,
                           std::function<void(const fs::path&)> action) {
  const auto dir = std::make_shared<std::string>(".");
  const Subcommand verb = add_verb(root, name, help, [dir, action = std::move(action)] {
    if (!is_dir(*dir)) throw Error(*dir + " is not a folder", "name the kernel's folder");
    action(fs::canonical(*dir));
  });
  verb.option("KERNEL_DIR", *dir, "The kernel's folder (default: this one)");
  return verb;
}

Project read_manifest(const fs::path& dir) {
  Project project = parse_build_toml(read_toml(dir / "build.toml"));
  project.root = dir;
  return project;
}

std::vector<HubVariant> require_variants(const fs::path& dir) {
  std::vector<HubVariant> variants = find_hub_variants(dir);
  if (!variants.empty()) return variants;
  throw Error(fmt::format("there is no variant in {0}/result, {0}/build or {0}", dir.string()),
              "run `kernel-builder build` in that folder");
}

void add_kernel_builder(Subcommand root) {
  root.verb(kBuilderName, kBuilderHelp, [] { return run_builder({kBuilderName}); });
}

int run_builder(Strings args) {
  if (args.size() > 1 && args[1] == "help") {
    args.erase(args.begin() + 1);
    args.emplace_back("--help");
  }
  if (args.size() > 1 && args[1] == "generate-docs") args[1] = "--reference";
  // Whatever its flags are.
  if (args.size() > 1 && args[1] == "skills") refuse_skills();
  return BuilderGrammar().run(static_cast<int>(args.size()), c_strings(args).data());
}

std::string complete_builder(const Strings& words) {
  return completion_rows(BuilderGrammar().root(), words);
}

}  // namespace km::cli
