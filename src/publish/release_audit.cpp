#include "publish/release_audit.hpp"

#include "audit/report.hpp"
#include "base/console.hpp"
#include "base/process.hpp"

namespace km {
namespace {

// Without messages, which may name this machine's folders.
Value finding_summaries(const Findings& findings) {
  Value list = Value::list();
  for (const Finding& finding : findings) {
    if (finding.code.starts_with("pypi-")) continue;
    list.push(Value::table().set("code", finding.code).set("file", finding.file));
  }
  return list;
}

class ShipmentAudit {
 public:
  explicit ShipmentAudit(const ReleaseAuditOptions& options)
      : options_(options), source_(options.source) {}

  Value check(const fs::path& path, Findings& for_pypi) {
    Artifact artifact = open_artifact(path, {.scratch = options_.scratch});
    AuditOptions own{.allow = options_.allow};
    own.allow.emplace_back("gpu-uneven");
    for (const Binary& binary : artifact.binaries) {
      own.provided[binary.path] = options_.allow_undefined;
    }
    const std::vector<Runtime> runtimes = source_.runtimes_for(artifact, artifact.findings);
    const AuditReport report = audit(std::move(artifact), runtimes, own);
    for (const Finding& finding : report.findings) {
      if (finding.severity() == Severity::error || finding.code == "not-checked") {
        console::print(
            fmt::format("{}: {}", display_path(path), finding_text(finding, report.artifact)));
      }
    }
    // PyPI does not know what the project allows.
    for (const Findings* some : {&report.findings, &report.allowed}) {
      for (const Finding& finding : *some) {
        if (finding.code.starts_with("pypi-")) for_pypi.push_back(finding);
      }
    }
    if (!source_.torch_gaps().empty() && !contains(own.allow, "not-checked")) {
      throw Error(fmt::format("what {} imports from Torch could not be checked: {}",
                              display_path(path), join(source_.torch_gaps(), "; ")),
                  "name its Torch and let kernmill fetch that, or list `not-checked` under `allow` "
                  "in [tool.kernmill.audit]");
    }
    if (!report.passed()) failed.push_back(display_path(path));
    throw_if_interrupted();
    return Value::table()
        .set("passed", report.passed())
        .set("checked_against", report.checked_against)
        .set("warnings", finding_summaries(report.findings))
        .set("allowed", finding_summaries(report.allowed));
  }

  Strings failed;

 private:
  const ReleaseAuditOptions& options_;
  RuntimeSource source_;
};

}  // namespace

void audit_shipment(Shipment& shipment, const ReleaseAuditOptions& options) {
  ShipmentAudit auditor(options);
  for (DistFile& file : shipment.files) {
    if (file.wheel) file.audit = auditor.check(file.path, file.pypi_findings);
  }
  for (HubVariant& variant : shipment.variants) {
    Findings unused;
    variant.audit = auditor.check(variant.dir, unused);
  }
  if (auditor.failed.empty()) return;
  throw Error(fmt::format("the audit fails for:\n  {}", join(auditor.failed, "\n  ")),
              "correct the errors above, or name their codes with --allow, or under `allow` in "
              "[tool.kernmill.audit]");
}

}  // namespace km
