// The jobs for Windows and macOS: export on Linux, build there, and audit and pack on Linux again.
#include "publish/workflow_parts.hpp"

namespace km::workflow {
namespace {

std::string matrix_row(const PlatformCell& cell) {
  return fmt::format(
      R"(          - cell: {}
            backend: {}
            python: "{}"
            packages: "{}"
            cuda: "{}"
            torch-build: "{}"
)",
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

Values platform_values(const WorkflowProject& project, const ExportPlatform& platform) {
  const bool arm = platform.cpu == "aarch64";
  Values own{{"JOB", platform.job},
             {"MSVC_ARCH", when(platform.os == "windows", arm ? "arm64" : "amd64")},
             {"SYSTEM", platform.title},
             {"LABEL", platform.runner},
             {"HOSTED", platform.runner},
             {"VARIABLE", platform.variable}};
  for (const auto& [place, steps] : project.steps) {
    if (place == "before-" + platform.system) own["BEFORE"] = steps;
    if (place == "after-" + platform.system) own["AFTER"] = steps;
  }
  for (const PlatformCell& cell : project.platforms.at(platform.job)) {
    own["ROWS"] += matrix_row(cell);
    // The runner for ARM64 has no conda.
    if (!cell.cuda.empty() && arm) own["CUDA_WHEELS"] = "yes";
    if (!cell.cuda.empty() && !arm) own["CUDA_PACKAGES"] = continued(project.cuda_packages);
    if (!cell.torch_build.empty()) own["TORCH_INDEX"] = "yes";
    if (contains(cell.packages, "torch")) own["NAMED_TORCH"] = "yes";
    if (cell.backend == "metal") own["METAL"] = "yes";
  }
  return own;
}

}  // namespace

Jobs platform_jobs(const Context& context, const Values& values) {
  const WorkflowProject& project = context.project;
  if (project.platforms.empty()) return {};
  Jobs jobs{{"export", render("export_job", values)}};
  Strings needs = values.contains("RELEASE") ? Strings{"resolve"} : Strings{};
  for (const auto& [job, cells] : project.platforms) {
    Values own = platform_values(project, export_platform(job));
    own["NO_DEPS"] = " --no-deps";
    jobs.push_back({job, render("platform_job", plus(own, values))});
    needs.push_back(job);
  }
  const Values own{{"NEEDS", plain_list(needs)}, {"SUFFIX", "-exported"}};
  jobs.push_back({"pack", render("pack_job", plus(own, values))});
  return jobs;
}

Jobs platform_test_jobs(const Context& context, const Values& values) {
  const WorkflowProject& project = context.project;
  Jobs jobs;
  for (const auto& [job, cells] : project.platforms) {
    const ExportPlatform& platform = export_platform(job);
    const auto tests = project.platform_tests.find(platform.system);
    if (tests == project.platform_tests.end() ||
        (values.contains("RELEASE") && contains(context.options.untested, platform.system)))
      continue;
    Strings packages{"pytest"};
    for (const std::string& package : project.test_packages)
      packages.push_back(inert(replace_all(package, "\"", "'"), "a package of the tests", "|"));
    // A user's `setup` steps are written for Linux.
    const Values own{{"TESTS", inert(tests->second, "the tests' path")},
                     {"TEST_PACKAGES", join(packages, "|")},
                     {"NO_DEPS", ""},
                     {"setup", ""}};
    jobs.push_back(
        {"test-" + job,
         render("platform_test_job", plus(own, plus(platform_values(project, platform), values)))});
  }
  return jobs;
}

}  // namespace km::workflow

namespace km {

const std::vector<ExportPlatform>& export_platforms() {
  static const std::vector<ExportPlatform> platforms{
      {"windows", "windows", "x86_64", "windows", "cuda", "Windows", "windows-2022",
       "KERNMILL_WINDOWS_RUNNER"},
      {"windows-arm64", "windows", "aarch64", "windows", "cuda", "Windows for ARM64",
       "windows-11-arm", "KERNMILL_WINDOWS_ARM64_RUNNER"},
      {"macos", "macos", "aarch64", "darwin", "metal", "macOS", "macos-26",
       "KERNMILL_MACOS_RUNNER"}};
  return platforms;
}

const ExportPlatform& export_platform(std::string_view job) {
  return *std::ranges::find(export_platforms(), job, &ExportPlatform::job);
}

}  // namespace km
