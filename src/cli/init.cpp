#include "base/console.hpp"
#include "base/error.hpp"
#include "cli/commands.hpp"
#include "pipeline/settings.hpp"
#include "project/scaffold.hpp"

namespace km::cli {
namespace {

struct InitOptions {
  std::string dir;
  std::string name;
  std::string framework = "torch";
  std::string license = "Apache-2.0";
  Strings backends;
  bool json = false;
};

int init(const InitOptions& options) {
  ScaffoldOptions scaffold_options{options.name, options.license};
  for (const Framework framework :
       {Framework::torch_stable, Framework::tvm_ffi, Framework::noarch}) {
    if (framework_name(framework) == options.framework) scaffold_options.framework = framework;
  }
  if (const Strings backends = split_values(options.backends); !backends.empty()) {
    scaffold_options.backends = backends;
  }
  auto files = scaffold(scaffold_options);
  const fs::path dir = options.dir.empty() ? "." : options.dir;
  // A fresh repository often has these already, and they are the user's.
  std::erase_if(files, [&](const auto& file) {
    return is_one_of(file.first, {"README.md", ".gitignore"}) && fs::exists(dir / file.first);
  });
  write_scaffold(files, dir, false, "name a new or empty folder");
  Strings paths;
  for (const auto& [path, text] : files) paths.push_back(path);
  print(options.json
            ? to_json(Value::table().set("path", fs::canonical(dir).string()).set("files", paths))
            : join(paths, "\n"));
  console::print(fmt::format("created {} in {}; build it there with `kernmill build --local`",
                             options.name, dir.string()));
  return 0;
}

}  // namespace

void add_init(Subcommand root) {
  const auto options = std::make_shared<InitOptions>();
  const Subcommand command =
      root.command("init", "Start a project", options->json, [=] { return init(*options); });
  command.option("DIR", options->dir, "Its folder (default: this one)");
  command.option("--name", options->name, "Its repository on the Hub")
      .required()
      .value_name("OWNER/NAME");
  command.list("--backends", options->backends, "cpu, cuda or both (default)");
  command.option("--framework", options->framework, "What the kernel binds to (default: torch)")
      .choices({"torch", "torch-stable", "tvm-ffi", "noarch"});
  command.option("--license", options->license, "An SPDX name (default: Apache-2.0)");
}

}  // namespace km::cli
