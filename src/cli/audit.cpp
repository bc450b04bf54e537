#include "audit/audit.hpp"

#include "audit/finding.hpp"
#include "audit/report.hpp"
#include "audit/runtime_source.hpp"
#include "base/console.hpp"
#include "cli/commands.hpp"
#include "pipeline/settings.hpp"
#include "pypack/manylinux.hpp"

namespace km::cli {
namespace {

struct AuditFlags {
  Strings paths;
  MatrixOptions matrix;
  std::string policy;
  std::string python_abi;
  std::string stable_abi;
  Strings gpus;
  std::string driver;
  Strings allow;
  bool strict = false;
  bool list_codes = false;
};

template <class T>
T require(const std::optional<T>& value, const char* flag, const std::string& text,
          const char* example) {
  if (value) return *value;
  throw InputError(fmt::format("{} cannot be \"{}\"", flag, text),
                   fmt::format("write it like `{} {}`", flag, example));
}

// `--torch` takes what `torch.__version__` prints. Returns the CUDA that the labels agree on.
std::optional<Version> take_torch_labels(Strings& versions) {
  Strings labels;
  for (std::string& version : versions = split_values(versions)) {
    const size_t plus = version.find('+');
    append_new(labels, {plus == std::string::npos ? "" : version.substr(plus + 1)});
    version = version.substr(0, plus);
  }
  return labels.size() == 1 && labels[0].starts_with("cu") ? parse_cuda_version(labels[0])
                                                           : std::nullopt;
}

Claims given_claims(const AuditFlags& flags) {
  const Axes axes = parse_axes(flags.matrix);
  if (axes.cuda.size() > 1)
    throw InputError("--cuda names more than one version", "name the one that the artifact is for");
  Claims claims{.torch = axes.torch};
  if (!axes.cuda.empty()) claims.cuda = axes.cuda[0];
  if (!axes.archs.empty()) claims.archs = axes.archs;
  if (!flags.policy.empty()) {
    auto glibc = parse_policy(flags.policy);
    if (glibc && (glibc < Version(2, 5) || glibc > Version(2, 99))) glibc.reset();
    claims.glibc = require(glibc, "--policy", flags.policy, "manylinux_2_28");
  }
  if (!flags.python_abi.empty()) {
    const Version version =
        require(Version::parse(flags.python_abi), "--python-abi", flags.python_abi, "3.9");
    claims.python = {PythonClaim::Abi::stable, version, "cp" + version.compact() + "-abi3"};
  }
  if (!flags.stable_abi.empty())
    claims.stable_abi =
        require(Version::parse(flags.stable_abi), "--torch-stable-abi", flags.stable_abi, "2.10");
  return claims;
}

AuditOptions given_options(const AuditFlags& flags) {
  AuditOptions options;
  for (const std::string& gpu : split_values(flags.gpus))
    options.machine.gpus.push_back({require(Arch::parse(gpu), "--gpu", gpu, "9.0").number});
  if (!flags.driver.empty()) {
    // Not a CUDA version, which people confuse with it.
    auto version = Version::parse(flags.driver);
    if (version && version->major() < 100) version.reset();
    options.machine.driver = require(version, "--driver", flags.driver, "570").major();
  }
  options.allow = checked_codes(split_values(flags.allow));
  return options;
}

int list_codes(bool json) {
  Value codes = Value::list();
  Strings rows;
  for (const auto& [name, severity, meaning] : finding_codes()) {
    const char* level = severity == Severity::error ? "error" : "warning";
    codes.push(Value::table().set("code", name).set("severity", level).set("meaning", meaning));
    rows.push_back(fmt::format("{:<22} {:<8} {}", name, level, meaning));
  }
  print(json ? to_json(Value::table().set("codes", codes)) : join(rows, "\n"));
  return 0;
}

int audit(AuditFlags flags) {
  const bool json = flags.matrix.json;
  if (flags.list_codes) return list_codes(json);
  if (flags.paths.empty())
    throw InputError("nothing is named to audit",
                     "name a library, a wheel, a variant or a build folder");
  const std::optional<Version> torch_cuda = take_torch_labels(flags.matrix.torch);
  const Claims given = given_claims(flags);
  const AuditOptions options = given_options(flags);
  RuntimeSource source(
      {flags.matrix.offline, flags.matrix.toolchain == "host", !given.torch.empty()});
  std::vector<fs::path> paths;
  for (const std::string& path : flags.paths) append_new(paths, find_artifacts(path));
  // `dist/*` names the sdist too.
  const auto is_source_archive = [](const fs::path& path) {
    return path.native().ends_with(".tar.gz") && is_file(path);
  };
  if (!std::ranges::all_of(paths, is_source_archive)) {
    for (const fs::path& path : paths) {
      if (is_source_archive(path))
        console::print(fmt::format("not auditing {}: it is no wheel", display_path(path)));
    }
    std::erase_if(paths, is_source_archive);
  }

  Value artifacts = Value::list();
  Value findings = Value::list();
  Value allowed = Value::list();
  size_t errors = 0;
  size_t warnings = 0;
  for (const fs::path& path : paths) {
    AuditOptions own = options;
    append(own.allow, allowed_codes(project_around(path)));
    Artifact artifact = open_artifact(path, {.scratch = cache_dir()});
    if (Claims& claims = artifact.claims;
        torch_cuda && claims.backend != "cpu" &&
        (!claims.cuda || claims.cuda->major() != torch_cuda->major()))
      claims.cuda = torch_cuda;
    artifact.claims.override_with(given);
    const std::vector<Runtime> runtimes = source.runtimes_for(artifact, artifact.findings);
    const AuditReport report = km::audit(std::move(artifact), runtimes, own);
    errors += report.count(Severity::error);
    warnings += report.count(Severity::warning);
    artifacts.push(report_json(report));
    for (const Finding& finding : report.findings)
      findings.push(finding_json(finding, report.artifact));
    for (const Finding& finding : report.allowed)
      allowed.push(finding_json(finding, report.artifact));
    if (!json) print((path == paths[0] ? "" : "\n") + report_text(report));
  }
  const bool ok = errors == 0 && (!flags.strict || warnings == 0);
  if (json)
    print(to_json(Value::table()
                      .set("format", 1)
                      .set("ok", ok)
                      .set("findings", findings)
                      .set("allowed", allowed)
                      .set("artifacts", artifacts)));
  const size_t waived = allowed.items().size();
  console::print(fmt::format("audited {}: {}, {}{}", count_of(paths.size(), "artifact"),
                             count_of(errors, "error"), count_of(warnings, "warning"),
                             waived == 0 ? "" : fmt::format(", {} allowed", waived)));
  return ok ? 0 : 1;
}

}  // namespace

void add_audit(Subcommand root) {
  const auto flags = std::make_shared<AuditFlags>();
  MatrixOptions& matrix = flags->matrix;
  const Subcommand command = root.command("audit", "Find what would stop a kernel from loading",
                                          matrix.json, [=] { return audit(*flags); });
  command.option("PATH", flags->paths,
                 "Libraries, wheels, variants or build folders, from any builder");
  command.list("--torch", matrix.torch,
               "Torch versions to look its imports up in (default: those it claims)");
  command.list("--cuda", matrix.cuda, "The CUDA version that it is for (default: its label's)");
  command
      .option("--policy", flags->policy, "The manylinux policy to hold it to (default: its tag's)")
      .value_name("NAME");
  command.option("--python-abi", flags->python_abi, "Hold it to the stable ABI of this Python")
      .value_name("VERSION");
  command.option("--torch-stable-abi", flags->stable_abi, "Hold it to the stable ABI of this Torch")
      .value_name("VERSION");
  command.list("--archs", matrix.archs,
               "The GPU archs that it should have (default: its metadata's)");
  command.list("--gpu", flags->gpus, "Whether it runs on these GPUs, like 9.0,10.0");
  command.option("--driver", flags->driver, "Whether it runs with this driver, like 570")
      .value_name("VERSION");
  command.list("--allow", flags->allow, "Codes of findings to accept");
  command.flag("--strict", flags->strict, "Fail on warnings too");
  command.flag("--offline", matrix.offline, "Fetch no lists of exports");
  command
      .option("--toolchain", matrix.toolchain,
              "Look imports up in fetched packages, or in the active Python's (default: pinned)")
      .choices({"pinned", "host"});
  command.flag("--list-codes", flags->list_codes, "Show every code that a finding can have");
}

}  // namespace km::cli
