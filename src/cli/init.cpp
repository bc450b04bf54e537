#include "base/console.hpp"
#include "base/error.hpp"
#include "cli/settings.hpp"
#include "project/scaffold.hpp"

namespace km::cli {

int init(const InitOptions& options, bool json) {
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
  for (const auto& [path, text] : files) {
    if (fs::exists(fs::symlink_status(dir / path))) {
      throw InputError(fmt::format("{} already exists; nothing was written", (dir / path).string()),
                       "name a new or empty folder");
    }
  }
  Strings paths;
  try {
    for (const auto& [path, text] : files) {
      write_file(dir / path, text);
      paths.push_back(path);
    }
  } catch (const Error&) {
    for (const std::string& path : paths) fs::remove(dir / path);
    throw;
  }
  print(json ? to_json(Value::table().set("path", fs::canonical(dir).string()).set("files", paths))
             : join(paths, "\n"));
  console::print(fmt::format("created {} in {}; build it there with `kernmill build --local`",
                             options.name, dir.string()));
  return 0;
}

}  // namespace km::cli
