#include "pipeline/auditing.hpp"

#include "audit/finding.hpp"
#include "audit/report.hpp"
#include "audit/runtime_source.hpp"
#include "base/console.hpp"
#include "pipeline/link_cpu.hpp"
#include "pipeline/sanitizers.hpp"
#include "pipeline/settings.hpp"

namespace km {

AuditReport OutputAudit::check(const fs::path& staged, const std::string& name,
                               const std::vector<const Goal*>& goals, AuditOptions options) {
  Artifact artifact = open_artifact(staged, {cache_dir(), &digests_});
  artifact.path = name;
  std::vector<Runtime> runtimes(1);
  if (!goals.empty() && goals[0]->cell.prebuilt) {
    // No toolchain here says what it was linked to, so its labels must.
    runtimes = RuntimeSource({offline_}).runtimes_for(artifact, artifact.findings);
  } else {
    for (const Goal* goal : goals) {
      add_toolchain(runtimes[0], goal->toolchain, goal->binary.needs);
      if (const std::string way = admit_sanitizers(*goal, artifact, options);
          !way.empty() && !contains(shown_, way))
        console::print(fmt::format("{}: {}", name, shown_.emplace_back(way)));
      // A variant's name claims manylinux_2_28, but a host toolchain is for this machine alone.
      if (artifact.kind == Artifact::Kind::variant && goal->cell.compiled() &&
          !goal->toolchain.pinned())
        artifact.claims.glibc.reset();
      if (artifact.kind == Artifact::Kind::variant && is_for_this_cpu(*goal)) {
        options.allow.emplace_back("manylinux-isa");
        console::warning(
            fmt::format("{} is built with -march=native, so it is for this machine's CPU and not "
                        "for publishing",
                        name));
      }
    }
  }
  if (!goals.empty()) append(options.allow, allowed_codes(goals[0]->cell.project->root));
  // The manifest asks for each table's archs.
  options.allow.emplace_back("gpu-uneven");
  AuditReport report = audit(std::move(artifact), runtimes, options);
  for (const Finding& finding : report.findings) {
    findings_.push(finding_json(finding, report.artifact));
    // Most are the same in every cell.
    const std::string text = finding_text(finding, report.artifact);
    if (!contains(shown_, text))
      console::print(fmt::format("{}: {}", name, shown_.emplace_back(text)));
  }
  return report;
}

}  // namespace km
