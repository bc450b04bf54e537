#include "package/sdist.hpp"

#include "base/console.hpp"
#include "base/locks.hpp"
#include "cli/commands.hpp"
#include "cli/shared_flags.hpp"
#include "package/dist_info.hpp"
#include "pipeline/settings.hpp"

namespace km::cli {
namespace {

struct SdistOptions {
  std::string dir = ".";
  std::string out;
  ReleaseOverrides overrides;
  bool metadata_only = false;
  bool json = false;
};

int sdist(const SdistOptions& options) {
  const Distribution distribution = load_distribution(options.dir);
  const Release release = resolve_release(distribution, options.overrides);
  const fs::path out = options.out.empty() ? distribution.root / "dist" : fs::absolute(options.out);
  fs::path path;
  Strings files;
  if (options.metadata_only) {
    path = write_dist_info(distribution, source_metadata(distribution, release), out);
  } else {
    auto [entries, sources] =
        sdist_contents(load_project(distribution.root), distribution, release, out);
    warn_of_untracked(sources);
    sweep_project(distribution.root);
    ScratchDir::sweep(out);
    for (const TarEntry& entry : entries) files.push_back(entry.name);
    path = write_sdist(distribution, release, std::move(entries), out);
    console::print(fmt::format("packed {} into {}", count_of(files.size(), "file"),
                               format_size(fs::file_size(path))));
  }
  print(options.json ? to_json(Value::table()
                                   .set("format", 1)
                                   .set("name", distribution.name)
                                   .set("version", release.version)
                                   .set("path", path.string())
                                   .set("files", files))
                     : display_path(path));
  return 0;
}

}  // namespace

void add_sdist(Subcommand root) {
  const auto options = std::make_shared<SdistOptions>();
  const Subcommand command = root.command("sdist", "Pack the project's sources for pip and uv",
                                          options->json, [=] { return sdist(*options); });
  command.option("DIR", options->dir, "The project's folder (default: this one)");
  command.option("--out", options->out, "The folder to write into (default: DIR/dist)")
      .value_name("DIR");
  command.flag("--metadata-only", options->metadata_only,
               "Write only a .dist-info folder, with what every wheel has in common");
  add_release_flags(command, options->overrides);
}

}  // namespace km::cli
