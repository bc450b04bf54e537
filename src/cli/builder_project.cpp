// The verbs that read or write a project's own files.
#include "base/console.hpp"
#include "base/user_files.hpp"
#include "cli/builder_verbs.hpp"
#include "package/card.hpp"
#include "pipeline/settings.hpp"
#include "project/build_toml.hpp"
#include "project/checkout.hpp"
#include "project/migration.hpp"
#include "project/scaffold.hpp"
#include "publish/hub.hpp"
#include "testing/suite.hpp"

namespace km::cli {
namespace {

struct BuilderInitFlags {
  std::string path;
  std::string name;
  std::string license = "Apache-2.0";
  Strings backends;
  bool overwrite = false;
};

bool is_owner_and_name(const std::string& text) {
  return std::ranges::count(text, '/') == 1 && split(text, "/").size() == 2;
}

bool is_backend_choice(const std::string& text) {
  return lower(text) == "all" || contains(known_backends(), lower(text));
}

std::string repository_of(const BuilderInitFlags& flags) {
  if (!flags.name.empty()) return flags.name;
  if (is_owner_and_name(flags.path)) return flags.path;
  const auto user = hub_user();
  if (!user) {
    throw Error("the kernel's owner is not named, and there is no token to ask the Hub with",
                "pass --name OWNER/REPO, or run `hf auth login`");
  }
  const fs::path dir = (fs::current_path() / flags.path / "").lexically_normal().parent_path();
  return *user + "/" + dir.filename().string();
}

void init_for_builder(const BuilderInitFlags& flags) {
  const Strings parts = split(repository_of(flags), "/");
  const std::string name = replace_all(parts.back(), "_", "-");
  ScaffoldOptions options{parts[0] + "/" + name, flags.license, Framework::torch, {}, true};
  for (const std::string& backend : flags.backends) {
    append_new(options.backends, lower(backend) == "all"
                                     ? Strings{"cpu", "cuda", "metal", "rocm", "xpu"}
                                     : Strings{lower(backend)});
  }
  if (options.backends.empty()) options.backends = {"cuda"};
  // Given alone, either only names the kernel.
  const bool both = flags.path.empty() == flags.name.empty();
  const fs::path dir = fs::current_path() / (both ? flags.path : name);
  auto files = scaffold(options);
  // kernel-builder writes none, so one that is there is no clash.
  if (fs::exists(dir / "README.md")) files.erase("README.md");
  write_scaffold(files, dir, flags.overwrite, "pass --overwrite, or name another folder");
  if (!git(dir, {"init", "--quiet"}) || !git(dir, {"add", "--all", "."}))
    console::warning("git could not make a repository of it");
  print(fmt::format("Initialized `{}` at {}", options.repo_id, fs::canonical(dir).string()));
}

void add_init_verb(Subcommand root) {
  const auto flags = std::make_shared<BuilderInitFlags>();
  const Subcommand verb = add_verb(root, "init", "Start a project, as a git repository",
                                   [=] { init_for_builder(*flags); });
  verb.option("PATH", flags->path, "Its folder; without --name, its name, or OWNER/REPO");
  verb.option("--name", flags->name, "Its repository (default: the folder's name, as yours)")
      .value_name("OWNER/REPO")
      .accepts("like OWNER/REPO", is_owner_and_name);
  verb.option("--license", flags->license, "Its licence (default: Apache-2.0)").value_name("ID");
  verb.option("--backends", flags->backends, "cpu, cuda, metal, rocm, xpu or all (default: cuda)")
      .value_name("NAME")
      .accepts("a backend, or `all`", is_backend_choice);
  verb.flag("--overwrite", flags->overwrite, "Replace files of the same names");
}

void check_config(const fs::path& dir) {
  read_manifest(dir);
  try {
    warn_of_flake(load_project(dir));
  } catch (const InputError& error) {
    // kernel-builder passes a manifest without its sources.
    console::warning(fmt::format("a build would stop: {}", error.what()));
  }
}

void update_build(const fs::path& dir) {
  read_manifest(dir);
  const fs::path file = fs::canonical(dir / "build.toml");
  const std::string before = read_file(file);
  const std::string after = to_current_edition(before, display_path(file));
  if (after == before) return;
  save_file(file, after);
  console::print(fmt::format("{} is now of edition {}", display_path(file), kNewestEdition));
}

void fill_card(const fs::path& dir, const std::string& output) {
  const Project project = read_manifest(dir);
  if (project.repo_id.empty()) {
    throw Error("the card needs the repository's name",
                "set `repo-id = \"owner/name\"` in [general.hub] of build.toml");
  }
  const auto card = render_card(project);
  if (!card)
    throw Error("there is no " + display_path(dir / "CARD.md"), "write the template first");
  if (output.empty()) return print(*card);
  // A card bears no mark, and this flag is there to replace a README.
  claim_file(output, "--output", [&](const fs::path& file) {
    std::error_code absent;
    return lower(file.extension().native()) == ".md" &&
           !fs::equivalent(file, dir / "CARD.md", absent);
  });
  save_file(output, *card);
  console::print("wrote " + output);
}

}  // namespace

void warn_of_flake(const Project& project) {
  const std::string text = try_read_file(project.root / "flake.nix").value_or("");
  std::string code;
  for (const std::string_view line : lines(text)) code += line.substr(0, line.find('#'));
  for (const auto& [word, setting, stated] :
       {std::tuple{"ptxasVersion", "ptxas", !project.ptxas.empty()},
        std::tuple{"systems", "platforms", !project.platforms.empty()},
        std::tuple{"doGetKernelCheck = false", "load-check", !project.load_check},
        std::tuple{"pythonCheckInputs", "test.packages",
                   !read_suite(project.root, {}).packages.empty()}}) {
    if (stated || !has(code, word)) continue;
    console::warning(
        fmt::format("flake.nix has `{}`, but only Nix reads it: say the same with `{}` "
                    "in [tool.kernmill] of pyproject.toml",
                    word, setting));
  }
}

void add_project_verbs(Subcommand root) {
  add_init_verb(root);
  add_folder_verb(root, "check-config", "Check build.toml", check_config);
  add_folder_verb(root, "update-build", "Bring build.toml to edition 6, keeping its comments",
                  update_build);
  const auto output = std::make_shared<std::string>();
  add_folder_verb(root, "fill-card", "Render CARD.md",
                  [=](const fs::path& dir) { fill_card(dir, *output); })
      .hidden()
      .option("OUTPUT", *output, "The file to write (default: stdout)");
}

}  // namespace km::cli
