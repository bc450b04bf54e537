// A workflow is a head and a list of jobs, each rendered from its own template. This file chooses
// the jobs and their values; the YAML is all in data/workflows.
//
// GitHub expands `${{` before any shell or YAML quoting applies, so a user's text cannot be made
// safe by escaping. Each such text passes through `inert`, which refuses it instead.
#include "publish/workflow.hpp"

#include "base/embedded.hpp"
#include "base/error.hpp"
#include "base/hash.hpp"

namespace km {
namespace {

constexpr std::string_view kSignature = "# kernmill-workflow 1 ";

// For the steps that the jobs of one workflow keep. GitHub's cache holds 10 GB for a repository,
// and must also take those of the other workflow, and the toolchains.
constexpr unsigned kCacheMegabytes = 3072;

// By commit, since a tag can be moved.
const WorkflowValues kPinnedActions{
    {"CHECKOUT", "de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2"},
    {"PYTHON", "5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0"},
    {"CACHE", "cdf6c1fa76f9f475f3d7449005a359c84ca0f306 # v5.0.3"},
    {"UPLOAD", "b7c566a772e6b6bfb58ed0dc250532a479d7789f # v6.0.0"},
    {"DOWNLOAD", "37930b1c2abaa49bbe596cd826c3c89aef350131 # v7.0.0"}};

// No quoting hides `${{` from GitHub, and paths are also read as patterns.
const std::string& inert(const std::string& text, std::string_view what,
                         std::string_view more = {}) {
  const bool harmless = !has(text, "${{") && std::ranges::none_of(text, [&](char c) {
    return static_cast<unsigned char>(c) < ' ' || has("\"\\", {&c, 1}) || has(more, {&c, 1});
  });
  if (harmless) return text;
  throw InputError(fmt::format("{} cannot stand in a workflow: {}", what, text),
                   fmt::format("do without ${{{{, line breaks and these: \"\\{}", more));
}

std::string yaml_list(const Strings& items) { return "[\"" + join(items, "\", \"") + "\"]"; }
std::string when(bool condition, std::string text = "yes") { return condition ? text : ""; }

WorkflowValues plus(WorkflowValues more, WorkflowValues values) {
  more.merge(values);
  return more;
}

std::string matrix_row(const PlatformCell& cell) {
  return fmt::format(
      R"(          - cell: {}
            backend: {}
            python: "{}"
            packages: "{}"
            cuda: "{}"
            torch-build: "{}")",
      cell.name, cell.backend, cell.python, join(cell.packages, " "), cell.cuda, cell.torch_build);
}

// As the lines of a long command.
std::string continued(const Strings& words) {
  std::string text;
  for (size_t i = 0; i < words.size(); ++i) {
    text += i == 0 ? "" : i % 4 == 0 ? " \\\n            " : " ";
    text += inert(words[i], "a CUDA package", "$`'&|;<>()* ");
  }
  return text;
}

std::string cache_share(size_t jobs) {
  return fmt::format("{}M", kCacheMegabytes / std::max<size_t>(jobs, 1));
}

// A test job, and the machine that it needs.
struct TestPlace {
  std::string cpu;
  std::string backend;

  std::string job() const { return fmt::format("test-{}-{}", backend, cpu); }
  // Empty for the CPU variants for x86_64, which alone GitHub's own runner serves.
  std::string variable() const {
    if (backend != "cuda" && cpu == "x86_64") return {};
    return fmt::format("KERNMILL_{}_RUNNER{}", backend == "cuda" ? "GPU" : "CPU",
                       cpu == "x86_64" ? "" : "_AARCH64");
  }
};

class Workflows {
 public:
  Workflows(const WorkflowProject& project, const WorkflowOptions& options)
      : project_(project), options_(options) {
    to_ = default_to_ = options.to.empty() ? project.publish.to : options.to;
    if (to_.empty()) {
      to_ = project.hub && !project.has_targets ? Strings{"hub"} : Strings{"github", "pypi"};
      default_to_ = {to_[0]};
    }
    if (contains(to_, "hub") && !project.hub) {
      throw InputError("the Hub takes only a project that has a build.toml",
                       "take `hub` out of the destinations");
    }
    const bool variants = contains(to_, "hub");
    const bool wheels = to_ != Strings{"hub"};
    if (wheels && !on_linux()) {
      throw InputError("a release of wheels needs a cell for Linux, and the project has none",
                       "pass `--to hub`");
    }
    inert(options.gpu_runner, "--gpu-runner", "':#");
    const std::string requirement =
        options.install.empty() ? fmt::format("kernmill=={}", program_version()) : options.install;
    values_ = plus({{"NAME", project.name},
                    {"DIR", inert(project.dir, "the project's folder", "'*?[]!+")},
                    {"REQUIREMENT", "\"" + inert(requirement, "--install") + "\""},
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
                    {"WHENCE", ""},
                    {"MORE_PACKAGES", ""},
                    {"PROGRAMS", "kernmill"}},
                   kPinnedActions);
  }

  std::string build() const {
    const Strings branches =
        options_.branches.empty() ? Strings{"main", "master"} : options_.branches;
    for (const std::string& branch : branches) inert(branch, "--branches");
    const bool sharded = project_.compiled && options_.build_shards > 1;
    Strings cpus;
    for (const auto& [cpu, backends] : project_.backends) cpus.push_back(cpu);
    const WorkflowValues values =
        plus({{"BUILD_TITLE", title("Build and test")},
              {"BRANCHES", yaml_list(branches)},
              {"CACHE_SHARE", cache_share(cpus.size() + (sharded ? options_.build_shards : 0))},
              {"CPUS", yaml_list(cpus)},
              {"REF", "inputs.ref"}},
             values_);
    Strings jobs;
    if (sharded) jobs.push_back(shard_job(options_.build_shards, "--keep-going", values));
    if (on_linux())
      jobs.push_back(build_job("--cpu \"$CPU\" --keep-going", sharded,
                               plus({{"NEEDS", when(sharded, "shard")},
                                     {"AFTER_FAILURE", when(sharded)},
                                     {"HISTORY", values.at("WHEELS")},
                                     {"CELLS", "${{ matrix.cpu }}"},
                                     {"SLOT", "${{ matrix.cpu }}"},
                                     {"SUFFIX", "-${{ matrix.cpu }}"}},
                                    values)));
    for (const TestPlace& place : test_places({}))
      jobs.push_back(test_job(place, plus({{"SUFFIX", "-" + place.cpu}}, values)));
    append(jobs, platform_jobs(plus({{"HISTORY", "yes"}}, values)));
    jobs.push_back(status_job(sharded));
    return render_workflow("build", values) + join(jobs, "\n");
  }

  std::string release() const {
    Strings variants{"all"};
    append(variants, project_.cuda_variants);
    const std::string index = "\"" + inert(options_.index_branch, "--index-branch") + "\"";
    const bool sharded = project_.compiled && options_.shards > 1;
    constexpr std::string_view kShell = "$`!";
    const std::string untested = inert(join(options_.untested, ","), "--untested", kShell);
    const WorkflowValues values =
        plus({{"RELEASE_TITLE", title("Release")},
              {"CACHE_SHARE", cache_share(sharded ? options_.shards + 1 : 1)},
              {"OWN_RUN", "${{ github.run_id }}-"},
              {"HOSTS", inert(join(project_.hosts, ","), "a server's name", kShell)},
              {"UNTESTED", when(!untested.empty(), " --untested \"" + untested + "\"")},
              {"RELEASE", "yes"},
              {"CUDA_VARIANTS", yaml_list(variants)},
              {"DESTINATIONS", join(to_, ", ")},
              {"DEFAULT_DESTINATIONS", join(default_to_, ",")},
              {"PYPI", when(contains(to_, "pypi"))},
              {"INDEX", when(contains(to_, "index"), index)},
              {"REF", "needs.resolve.outputs.commit"},
              {"CELLS", "${{ inputs.cuda-variant }}"},
              {"SUFFIX", ""}},
             values_);
    const std::string flags = "--cuda \"$CUDA\"";
    Strings jobs{
        render_workflow("release", plus({{"REF", "inputs.ref"}, {"HISTORY", "yes"}}, values))};
    if (sharded) jobs.push_back(shard_job(options_.shards, flags, values));
    if (on_linux())
      jobs.push_back(
          build_job(flags, sharded,
                    plus({{"NEEDS", sharded ? "[resolve, shard]" : "resolve"}, {"SLOT", "release"}},
                         values)));
    for (const TestPlace& place : test_places(options_.untested)) {
      jobs.push_back(test_job(place, values));
      if (lacks_runner(place)) jobs[0] += render_workflow("need_runner", test_values(place));
    }
    for (const auto& [system, cells] : project_.platforms) {
      if (project_.has_tests && !contains(options_.untested, system))
        jobs[0] += render_workflow("need_excuse", {{"SYSTEM", system}});
    }
    append(jobs, platform_jobs(values));
    jobs.push_back(publish_job(values));
    return join(jobs, "\n");
  }

 private:
  bool on_linux() const { return !project_.backends.empty(); }

  // In seconds. The rest is for setting up, and for saving the cache.
  unsigned deadline() const {
    return options_.timeout * 60 - std::min(options_.timeout * 15, 1800U);
  }

  std::string title(const char* text) const {
    return project_.dir.empty() ? text : fmt::format("{} ({})", text, project_.name);
  }

  std::string with_common_flags(const std::string& flags, bool two_commands) const {
    const unsigned seconds = deadline();
    return fmt::format("{}{} --deadline {}", flags, project_.locked ? " --locked" : "",
                       two_commands        ? "\"@$end\""
                       : seconds % 60 == 0 ? fmt::format("{}m", seconds / 60)
                                           : fmt::format("{}s", seconds));
  }

  std::string shard_job(unsigned count, const std::string& flags, WorkflowValues values) const {
    Strings numbers;
    for (unsigned index = 1; index <= count; ++index) numbers.push_back(std::to_string(index));
    values.emplace("CELLS", "all");
    return render_workflow(
        "shard_job", plus({{"SHARDS", std::to_string(count)},
                           {"SHARD_LIST", "[" + join(numbers, ", ") + "]"},
                           {"SLOT", fmt::format("shard-${{{{ matrix.shard }}}}-of-{}", count)},
                           {"FLAGS", with_common_flags(flags, false)}},
                          values));
  }

  std::string build_job(const std::string& flags, bool sharded,
                        const WorkflowValues& values) const {
    return render_workflow("build_job",
                           plus({{"FLAGS", with_common_flags(flags, !values.at("BOTH").empty())},
                                 {"SHARDED", when(sharded)}},
                                values));
  }

  std::vector<TestPlace> test_places(const Strings& untested) const {
    std::vector<TestPlace> places;
    for (const auto& [cpu, backends] : project_.backends) {
      for (const std::string& backend : backends) {
        if (project_.has_tests && !contains(untested, cpu) && !contains(untested, backend))
          places.push_back({cpu, backend});
      }
    }
    return places;
  }

  std::string runner_of(const TestPlace& place) const {
    return when(place.variable() == "KERNMILL_GPU_RUNNER", options_.gpu_runner);
  }

  bool lacks_runner(const TestPlace& place) const {
    return !place.variable().empty() && runner_of(place).empty();
  }

  WorkflowValues test_values(const TestPlace& place) const {
    const std::string variable = place.variable();
    const std::string label = runner_of(place);
    return {
        {"CPU", place.cpu},
        {"BACKEND", place.backend},
        {"VARIABLE", variable},
        {"LABEL", label},
        {"EXCUSE", place.cpu == "x86_64" ? place.backend : place.cpu},
        {"RUNS_ON", variable.empty() ? WorkflowOptions().runner
                                     : fmt::format("${{{{ vars.{}{} }}}}", variable,
                                                   when(!label.empty(), " || '" + label + "'"))}};
  }

  std::string test_job(const TestPlace& place, const WorkflowValues& values) const {
    return render_workflow("test_job", plus(test_values(place), values));
  }

  std::string status_job(bool sharded) const {
    Strings needs;
    if (sharded) needs.emplace_back("shard");
    if (on_linux()) needs.emplace_back("build");
    for (const TestPlace& place : test_places({})) needs.push_back(place.job());
    if (!project_.platforms.empty()) append(needs, {"export", "pack"});
    for (const auto& [system, cells] : project_.platforms) needs.push_back(system);
    return render_workflow(
        "status_job",
        {{"STATUS_TITLE", title("All passed")},
         {"NEEDS", "[" + join(needs, ", ") + "]"},
         {"RESULTS", "${{ needs." + join(needs, ".result }} ${{ needs.") + ".result }}"}});
  }

  // Export here, build there, and audit and pack here again.
  Strings platform_jobs(const WorkflowValues& values) const {
    if (project_.platforms.empty()) return {};
    Strings jobs{render_workflow("export_job", values)};
    Strings needs = values.contains("RELEASE") ? Strings{"resolve"} : Strings{};
    for (const auto& [system, cells] : project_.platforms) {
      const bool windows = system == "windows";
      const char* label = windows ? "windows-2022" : "macos-26";
      WorkflowValues own{
          {"JOB", system},
          {"WINDOWS", when(windows)},
          {"SYSTEM", windows ? "Windows" : "macOS"},
          {"LABEL", label},
          {"HOSTED", label},
          {"VARIABLE", windows ? "KERNMILL_WINDOWS_RUNNER" : "KERNMILL_MACOS_RUNNER"}};
      Strings rows;
      for (const PlatformCell& cell : cells) {
        rows.push_back(matrix_row(cell));
        if (!cell.cuda.empty()) own["CUDA_PACKAGES"] = continued(project_.cuda_packages);
        if (!cell.torch_build.empty()) own["TORCH_INDEX"] = "yes";
        if (cell.backend == "metal") own["METAL"] = "yes";
      }
      own["ROWS"] = join(rows, "\n");
      jobs.push_back(render_workflow("platform_job", plus(own, values)));
      needs.push_back(system);
    }
    jobs.push_back(render_workflow(
        "pack_job",
        plus({{"NEEDS", "[" + join(needs, ", ") + "]"}, {"SUFFIX", "-exported"}}, values)));
    return jobs;
  }

  std::string publish_job(const WorkflowValues& values) const {
    const PublishSettings& settings = project_.publish;
    const auto secret = [](const std::string& name) {
      return fmt::format("{0}: ${{{{ secrets.{0} }}}}", name);
    };
    // The workflow's own token reaches only its own repository.
    const std::string& token = settings.github.token_env;
    const std::string github_token = !token.empty() ? secret(token)
                                     : settings.github.repository.empty()
                                         ? "GH_TOKEN: ${{ github.token }}"
                                         : "GH_TOKEN: ${{ secrets.GH_TOKEN || github.token }}";
    const bool github = contains(to_, "github");
    const bool pypi = contains(to_, "pypi");
    const bool hub = contains(to_, "hub");
    Strings writes;
    if (github && (token.empty() || token == "GITHUB_TOKEN")) writes.emplace_back("for releases");
    if (contains(to_, "index")) writes.emplace_back("for the index's branch");
    const std::string tool = settings.pypi.tool.empty() ? "uv" : settings.pypi.tool;
    const std::string hub_token =
        settings.hub.token_env.empty() ? "HF_TOKEN" : settings.hub.token_env;
    Strings needs{"resolve"};
    std::string downloads;
    if (on_linux()) {
      needs.emplace_back("build");
      downloads = render_workflow("download", values);
    }
    for (const TestPlace& place : test_places(options_.untested)) needs.push_back(place.job());
    if (!project_.platforms.empty()) {
      needs.emplace_back("pack");
      downloads += render_workflow(
          "download", plus({{"SUFFIX", "-exported"}, {"WHENCE", " of other platforms"}}, values));
    }
    downloads.pop_back();
    return render_workflow(
        "publish_job",
        plus({{"NEEDS", "[" + join(needs, ", ") + "]"},
              {"DOWNLOADS", downloads},
              {"ENVIRONMENT", pypi ? "pypi" : "release"},
              {"WRITES", join(writes, ", and ")},
              {"GITHUB_TOKEN", when(github, github_token)},
              {"HUB_TOKEN", when(hub && !settings.hub.trusted_publisher, secret(hub_token))},
              {"IDENTITY", when(pypi || (hub && settings.hub.trusted_publisher), "yes")},
              {"MORE_PACKAGES", when(pypi, " " + tool)},
              {"PROGRAMS", pypi ? fmt::format("{{kernmill,{}}}", tool) : "kernmill"}},
             values));
  }

  const WorkflowProject& project_;
  const WorkflowOptions& options_;
  Strings to_;          // that the Release workflow has the permissions for
  Strings default_to_;  // of its input
  WorkflowValues values_;
};

std::string workflow_digest(std::string_view text) { return sha256(text).substr(0, 16); }

std::string with_workflow_values(std::string_view line, const WorkflowValues& values) {
  std::string text;
  for (size_t at = 0; (at = line.find('@')) != std::string_view::npos;) {
    const size_t end = line.find('@', at + 1);
    const auto value = end == std::string_view::npos
                           ? values.end()
                           : values.find(line.substr(at + 1, end - at - 1));
    const bool known = value != values.end();
    text.append(line.substr(0, at)).append(known ? value->second : "@");
    line.remove_prefix((known ? end : at) + 1);
  }
  return text.append(line);
}

}  // namespace

std::string render_workflow(std::string_view name, const WorkflowValues& values) {
  std::string text;
  std::vector<bool> kept{true};
  for (const std::string_view line : lines(embedded(fmt::format("workflows/{}.yml", name)))) {
    if (line.starts_with("#if ")) {
      const bool negated = line[4] == '!';
      const auto value = values.find(line.substr(negated ? 5 : 4));
      kept.push_back(kept.back() && negated == (value == values.end() || value->second.empty()));
    } else if (line == "#end") {
      kept.pop_back();
    } else if (kept.back()) {
      text += line.starts_with("#use ") ? render_workflow(line.substr(5), values)
                                        : with_workflow_values(line, values) + "\n";
    }
  }
  return text;
}

std::map<std::string, std::string> github_workflows(const WorkflowProject& project,
                                                    const WorkflowOptions& options) {
  const Workflows workflows(project, options);
  return {{project.name + "-build.yml", workflows.build()},
          {project.name + "-release.yml", workflows.release()}};
}

std::string sign_workflow(const std::string& text, const Strings& command) {
  Strings words;
  for (const std::string& word : command) {
    const bool plain =
        std::ranges::all_of(word, [](char c) { return is_word_char(c) || has("-=./,", {&c, 1}); });
    words.push_back(plain ? word : "'" + replace_all(word, "'", R"('\'')") + "'");
  }
  const std::string rest = fmt::format(
      "# Written by: {}\n# Run that in the repository's root to renew it; it refuses once you have "
      "edited this file.\n{}",
      join(words, " "), text);
  return fmt::format("{}{}\n{}", kSignature, workflow_digest(rest), rest);
}

bool is_untouched_workflow(std::string_view text) {
  const size_t end = text.find('\n');
  return end != std::string_view::npos &&
         text.substr(0, end) == std::string(kSignature) + workflow_digest(text.substr(end + 1));
}

}  // namespace km
