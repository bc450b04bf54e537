#include "audit/audit.hpp"

#include "audit/checks.hpp"

namespace km {

size_t AuditReport::count(Severity severity) const {
  return std::ranges::count(findings, severity, &Finding::severity);
}

bool AuditReport::runs_on_gpus() const {
  const auto stops = [](const Finding& finding) {
    return is_one_of(finding.code,
                     {"gpu-not-covered", "driver-too-old", "driver-unknown", "damaged-file"});
  };
  return std::ranges::none_of(findings, stops) && std::ranges::none_of(allowed, stops);
}

AuditFacts audit_facts(const Artifact& artifact) {
  AuditFacts facts;
  if (const auto policy = lowest_policy(artifact)) facts.glibc = policy->glibc();
  for (const Binary& binary : artifact.binaries) {
    if (!binary.elf.program) facts.python.merge(python_use(binary));
    facts.torch.merge(torch_use(binary));
    for (const auto& [arch, bytes] : binary.device.bytes) facts.bytes_by_arch[arch] += bytes;
  }
  return facts;
}

Findings check_tags(const Artifact& artifact) {
  Findings findings;
  check_platform(artifact, findings);
  check_python_abi(artifact, findings);
  std::erase_if(findings, [](const Finding& finding) {
    return !starts_with_any(finding.code, {"manylinux-", "macos-", "wrong-platform", "python-abi"});
  });
  return findings;
}

AuditReport audit(Artifact artifact, const std::vector<Runtime>& runtimes,
                  const AuditOptions& options) {
  Findings findings = std::exchange(artifact.findings, {});
  const Linkage linkage(artifact);
  check_platform(artifact, findings);
  check_libraries(artifact, linkage, findings);
  check_python_abi(artifact, findings);
  check_framework_labels(artifact, linkage, runtimes, findings);
  check_imports(artifact, linkage, runtimes, options.provided, findings);
  check_archs(artifact, findings);
  check_gpus(artifact, options.machine, findings);

  AuditReport report{.facts = audit_facts(artifact), .options = options};
  report.artifact = std::move(artifact);
  for (const Runtime& runtime : runtimes) append_new(report.checked_against, runtime.titles());
  std::ranges::stable_partition(report.checked_against,
                                [](auto& title) { return !title.starts_with("CUDA"); });
  for (const Severity severity : {Severity::error, Severity::warning}) {
    for (const Finding& finding : findings) {
      if (finding.severity() == severity)
        (contains(options.allow, finding.code) ? report.allowed : report.findings)
            .push_back(finding);
    }
  }
  return report;
}

}  // namespace km
