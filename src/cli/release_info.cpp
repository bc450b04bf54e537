#include "cli/commands.hpp"
#include "cli/shared_flags.hpp"
#include "pipeline/settings.hpp"
#include "project/release_tags.hpp"

namespace km::cli {
namespace {

struct ReleaseInfoOptions {
  std::string dir = ".";
  ReleaseOverrides overrides;
  std::string format = "text";
  std::string tag;
  bool json = false;
};

struct Field {
  const char* key;
  const char* variable;
  std::string value;
};

int release_info(const ReleaseInfoOptions& options) {
  const Distribution distribution = load_distribution(options.dir);
  const Release release = options.tag.empty()
                              ? resolve_release(distribution, options.overrides)
                              : release_of_tag(distribution, options.overrides, options.tag);
  Value document = Value::table().set("format", 1).set("name", distribution.name);
  Strings rows;
  for (const auto& [key, variable, value] :
       {Field{"version", "KERNMILL_RELEASE_VERSION", release.version},
        Field{"date", "KERNMILL_RELEASE_DATE", release.date},
        Field{"commit", "KERNMILL_RELEASE_COMMIT", release.commit},
        Field{"branch", "KERNMILL_RELEASE_BRANCH", release.branch},
        Field{"tag", "KERNMILL_RELEASE_TAG", release.tag}}) {
    document.set(key, value);
    rows.push_back(options.format == "text"
                       ? fmt::format("{:<8} {}", key, value.empty() ? "unknown" : value)
                       : fmt::format("{}={}", options.format == "env" ? variable : key, value));
  }
  print(options.json ? to_json(document) : join(rows, "\n"));
  return 0;
}

}  // namespace

void add_release_info(Subcommand root) {
  const auto options = std::make_shared<ReleaseInfoOptions>();
  const Subcommand command =
      root.command("release-info", "Print the version, date, commit, branch and tag", options->json,
                   [=] { return release_info(*options); });
  command.option("DIR", options->dir, "The project's folder (default: this one)");
  command.option("--format", options->format, "`output` for $GITHUB_OUTPUT, `env` for $GITHUB_ENV")
      .choices({"text", "output", "env"})
      .excludes("--json");
  command.option("--for-tag", options->tag, "The tag that is released; it must name the version")
      .value_name("TAG");
  add_release_flags(command, options->overrides);
}

}  // namespace km::cli
