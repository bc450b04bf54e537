// The jobs that end a release. They alone may write or sign.
#include "publish/workflow_parts.hpp"

namespace km::workflow {
namespace {

std::string secret(const std::string& name) {
  return fmt::format("{0}: ${{{{ secrets.{0} }}}}", name);
}

// The workflow's own token reaches only its own repository.
std::string github_token(const GitHubSettings& settings) {
  if (!settings.token_env.empty()) return secret(settings.token_env);
  return settings.repository.empty() ? "GH_TOKEN: ${{ github.token }}"
                                     : "GH_TOKEN: ${{ secrets.GH_TOKEN || github.token }}";
}

std::string downloads(const Context& context, const Values& values) {
  std::string steps = when(context.on_linux(), render("download", values));
  if (context.project.has_sdist) steps += render("download_sdist", values);
  if (context.project.platforms.empty()) return steps;
  return steps + render("download",
                        plus({{"SUFFIX", "-exported"}, {"WHENCE", " of other platforms"}}, values));
}

Values publish_values(const Context& context) {
  const PublishSettings& settings = context.project.publish;
  const bool github = context.sends_to("github");
  const bool pypi = context.sends_to("pypi");
  const bool hub = context.sends_to("hub");
  Strings writes;
  if (github && is_one_of(settings.github.token_env, {"", "GITHUB_TOKEN"}))
    writes.emplace_back("for releases");
  if (context.sends_to("index")) writes.emplace_back("for the index's branch");
  const std::string tool = settings.pypi.tool.empty() ? "uv" : settings.pypi.tool;
  const std::string hub_token =
      settings.hub.token_env.empty() ? "HF_TOKEN" : settings.hub.token_env;
  return plus({{"ENVIRONMENT", pypi ? "pypi" : "release"},
               {"WRITES", join(writes, ", and ")},
               {"GITHUB_TOKEN", when(github, github_token(settings.github))},
               {"HUB_TOKEN", when(hub && !settings.hub.trusted_publisher, secret(hub_token))},
               // PyPI takes no called workflow for a Trusted Publisher.
               {"PYPI_TOKEN", when(pypi && context.releases_on("call"),
                                   tool == "uv" ? "UV_PUBLISH_TOKEN" : "TWINE_PASSWORD")},
               {"IDENTITY", when(pypi || (hub && settings.hub.trusted_publisher))}},
              install_values(context, when(pypi, tool)));
}

}  // namespace

Jobs publish_jobs(const Context& context, const Values& values, Strings needs) {
  Jobs jobs;
  if (context.options.attest) {
    const Values own{{"NEEDS", plain_list(needs)},
                     {"DOWNLOADS", downloads(context, plus({{"DIR", ""}}, values))}};
    jobs.push_back({"attest", render("attest_job", plus(own, values))});
    needs.emplace_back("attest");
  }
  const Values own = plus({{"NEEDS", plain_list(needs)}, {"DOWNLOADS", downloads(context, values)}},
                          publish_values(context));
  jobs.push_back({"publish", render("publish_job", plus(own, values))});
  return jobs;
}

}  // namespace km::workflow
