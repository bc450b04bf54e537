// A workflow is a head and a list of jobs, each rendered from its own template. This file chooses
// the jobs, and has those that compile on Linux; the YAML is all in data/workflows.
#include "publish/workflow.hpp"

#include "base/error.hpp"
#include "publish/workflow_parts.hpp"

namespace km::workflow {
namespace {

// For the steps that the jobs of one workflow keep. GitHub's cache holds 10 GB for a repository,
// and must also take those of the other workflow, and the toolchains.
constexpr unsigned kCacheMegabytes = 3072;

// By commit, since a tag can be moved.
const Values kPinnedActions{{"CHECKOUT", "de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2"},
                            {"PYTHON", "5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0"},
                            {"CACHE", "cdf6c1fa76f9f475f3d7449005a359c84ca0f306 # v5.0.3"},
                            {"UPLOAD", "b7c566a772e6b6bfb58ed0dc250532a479d7789f # v6.0.0"},
                            {"DOWNLOAD", "37930b1c2abaa49bbe596cd826c3c89aef350131 # v7.0.0"},
                            {"ATTEST", "1e69f48acb82d1966a394da916b4c1698aa569d6 # v4.2.2"}};

std::string cache_share(size_t jobs) {
  return fmt::format("{}M", kCacheMegabytes / std::max<size_t>(jobs, 1));
}

std::string text_of(const Jobs& jobs) {
  Strings texts;
  for (const Job& job : jobs) texts.push_back(job.text);
  return join(texts, "\n");
}

std::string submodule_words(const Strings& paths) {
  Strings words;
  for (const std::string& path : paths)
    words.push_back("'" + inert(path, "a submodule's folder", kPatternSigns) + "'");
  return join(words, " ");
}

class Workflows : Context {
 public:
  explicit Workflows(Context context) : Context(std::move(context)) {
    if (sends_to("hub") && !project.hub) {
      throw InputError("the Hub takes only a project that has a build.toml",
                       "take `hub` out of the destinations");
    }
    const bool variants = sends_to("hub");
    const bool wheels = to != Strings{"hub"};
    if (wheels && !on_linux()) {
      throw InputError("a release of wheels needs a cell for Linux, and the project has none",
                       "pass `--to hub`");
    }
    inert(options.gpu_runner, "--gpu-runner", "':#");
    values_ = plus({{"NAME", project.name},
                    {"DIR", inert(project.place.dir, "the project's folder", kPatternSigns)},
                    {"SUBMODULES", submodule_words(project.place.submodules)},
                    {"OWN_FOLDER", kWorkflowFolder},
                    {"REQUIREMENT", inert(options.install, "--install")},
                    {"VARIABLE", "KERNMILL_RUNNER"},
                    {"LABEL", inert(options.runner, "--runner", "':#")},
                    {"HOSTED", WorkflowOptions().runner},
                    {"OWN_RUN", ""},
                    {"LFS", when(project.uses_lfs)},
                    {"TIMEOUT", std::to_string(options.timeout)},
                    {"DEADLINE_SECONDS", std::to_string(deadline())},
                    {"RETENTION", std::to_string(options.retention)},
                    {"COMMAND", wheels ? "wheel" : "build"},
                    {"WHEELS", when(wheels)},
                    {"VARIANTS", when(variants)},
                    {"BOTH", when(wheels && variants)},
                    {"WHENCE", ""}},
                   plus(install_values(*this), kPinnedActions));
    values_.insert(project.steps.begin(), project.steps.end());
  }

  std::string build() const {
    const bool sharded = project.compiled && options.build_shards > 1;
    Strings cpus;
    for (const auto& [cpu, backends] : project.backends) cpus.push_back(cpu);
    const Values values =
        plus({{"TITLE", title("Build and test")},
              {"CACHE_SHARE", cache_share(cpus.size() + (sharded ? options.build_shards : 0))},
              {"CPUS", quoted_list(cpus)},
              {"REF", "inputs.ref"}},
             values_);
    Jobs jobs;
    if (sharded) jobs.push_back(shard_job(options.build_shards, "--keep-going", values));
    if (on_linux())
      jobs.push_back(build_job("--cpu \"$CPU\" --keep-going", sharded,
                               plus({{"NEEDS", when(sharded, "shard")},
                                     {"AFTER_FAILURE", when(sharded)},
                                     {"HISTORY", values.at("WHEELS")},
                                     {"CELLS", "${{ matrix.cpu }}"},
                                     {"SLOT", "${{ matrix.cpu }}"},
                                     {"SUFFIX", "-${{ matrix.cpu }}"}},
                                    values)));
    const Values with_history = plus({{"HISTORY", "yes"}}, values);
    if (project.has_sdist) jobs.push_back({"sdist", render("sdist_job", with_history)});
    append(jobs, test_jobs(*this, values));
    append(jobs, platform_jobs(*this, with_history));
    append(jobs, platform_test_jobs(*this, values));
    jobs.push_back(status_job(names_of(jobs)));
    const std::string text = text_of(jobs);
    return build_head(*this, values, text) + text;
  }

  std::string release() const {
    const std::string index = "\"" + inert(options.index_branch, "--index-branch") + "\"";
    const bool sharded = project.compiled && options.shards > 1;
    const std::string untested = inert(join(options.untested, ","), "--untested", kShellSigns);
    const bool named = !options.to.empty() || !project.publish.to.empty();
    const Values values =
        plus({{"TITLE", title("Release")},
              {"CACHE_SHARE", cache_share(sharded ? options.shards + 1 : 1)},
              {"OWN_RUN", "${{ github.run_id }}-"},
              {"HOSTS", inert(join(project.hosts, ","), "a server's name", kShellSigns)},
              {"UNTESTED", when(!untested.empty(), " --untested \"" + untested + "\"")},
              {"RELEASE", "yes"},
              {"DEFAULT_DESTINATIONS", named ? join(to, ",") : to[0]},
              {"PYPI", when(sends_to("pypi"))},
              {"INDEX", when(sends_to("index"), index)},
              {"REF", "needs.resolve.outputs.checkout"},
              {"SUFFIX", ""}},
             plus(event_values(*this), values_));
    const std::string flags = "--cuda \"$CUDA\"";
    Jobs jobs{{"resolve",
               render("resolve_job", plus({{"REF", "inputs.ref"}, {"HISTORY", "yes"}}, values)) +
                   test_guards(*this)}};
    if (sharded) jobs.push_back(shard_job(options.shards, flags, values));
    if (on_linux())
      jobs.push_back(
          build_job(flags, sharded,
                    plus({{"NEEDS", sharded ? "[resolve, shard]" : "resolve"}, {"SLOT", "release"}},
                         values)));
    if (project.has_sdist) jobs.push_back({"sdist", render("sdist_job", values)});
    append(jobs, test_jobs(*this, values));
    Strings needs = names_of(jobs);
    std::erase(needs, "shard");
    append(jobs, platform_jobs(*this, values));
    if (!project.platforms.empty()) needs.push_back(jobs.back().name);
    const Jobs elsewhere = platform_test_jobs(*this, values);
    append(jobs, elsewhere);
    append(needs, names_of(elsewhere));
    append(jobs, publish_jobs(*this, values, needs));
    const std::string text = text_of(jobs);
    return release_head(*this, values, text) + text;
  }

 private:
  // In seconds. The rest is for setting up, and for saving the cache.
  unsigned deadline() const { return options.timeout * 60 - std::min(options.timeout * 15, 1800U); }

  std::string title(const char* text) const {
    return project.place.dir.empty() ? text : fmt::format("{} ({})", text, project.name);
  }

  std::string with_common_flags(const std::string& flags, bool two_commands) const {
    const unsigned seconds = deadline();
    return fmt::format("{}{} --deadline {}", flags, project.locked ? " --locked" : "",
                       two_commands        ? "\"@$end\""
                       : seconds % 60 == 0 ? fmt::format("{}m", seconds / 60)
                                           : fmt::format("{}s", seconds));
  }

  Job shard_job(unsigned count, const std::string& flags, const Values& values) const {
    Strings numbers;
    for (unsigned index = 1; index <= count; ++index) numbers.push_back(std::to_string(index));
    const Values own{{"SHARDS", std::to_string(count)},
                     {"CELLS", "all"},
                     {"SHARD_LIST", plain_list(numbers)},
                     {"SLOT", fmt::format("shard-${{{{ matrix.shard }}}}-of-{}", count)},
                     {"FLAGS", with_common_flags(flags, false)}};
    return {"shard", render("shard_job", plus(own, values))};
  }

  Job build_job(const std::string& flags, bool sharded, const Values& values) const {
    const Values own{{"FLAGS", with_common_flags(flags, !values.at("BOTH").empty())},
                     {"SHARDED", when(sharded)}};
    return {"build", render("build_job", plus(own, values))};
  }

  Job status_job(const Strings& needs) const {
    const Values own{
        {"TITLE", title("All passed")},
        {"NEEDS", plain_list(needs)},
        {"RESULTS", "${{ needs." + join(needs, ".result }} ${{ needs.") + ".result }}"}};
    return {"status", render("status_job", own)};
  }

  Values values_;
};

}  // namespace

Strings names_of(const Jobs& jobs) {
  Strings names;
  for (const Job& job : jobs) names.push_back(job.name);
  return names;
}

Values install_values(const Context& context, const std::string& tool) {
  Strings packages;
  Strings programs;
  if (!context.options.install.empty()) {
    packages = {"\"$KERNMILL_REQUIREMENT\""};
    programs = {"kernmill"};
  }
  if (!tool.empty()) {
    packages.push_back(tool);
    programs.push_back(tool);
  }
  const std::string list = join(programs, ",");
  return {{"PACKAGES", join(packages, " ")},
          {"PROGRAM_NAMES", join(programs, " and ")},
          {"PROGRAMS", programs.size() > 1 ? "{" + list + "}" : list}};
}

}  // namespace km::workflow

namespace km {

Strings workflow_destinations(const WorkflowProject& project, const WorkflowOptions& options) {
  if (!options.to.empty()) return options.to;
  if (!project.publish.to.empty()) return project.publish.to;
  return project.hub && !project.has_targets ? Strings{"hub"} : Strings{"github", "pypi"};
}

std::map<std::string, std::string> github_workflows(const WorkflowProject& project,
                                                    const WorkflowOptions& options) {
  const workflow::Workflows workflows({project, options, workflow_destinations(project, options)});
  return {{project.name + "-build.yml", workflows.build()},
          {project.name + "-release.yml", workflows.release()}};
}

}  // namespace km
