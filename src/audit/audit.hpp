// Decides whether an artifact will load, without loading it.
#pragma once

#include "audit/artifact.hpp"
#include "audit/runtime.hpp"
#include "audit/usage.hpp"
#include "compat/machine.hpp"

namespace km {

struct AuditOptions {
  Machine machine;  // only its GPUs and driver
  Strings allow;    // codes
  // By a binary's path: patterns of symbols that will be there when it is loaded.
  std::map<std::string, Strings> provided;
};

// What the binaries really need, whatever is claimed or allowed.
struct AuditFacts {
  std::optional<Version> glibc;  // of the lowest manylinux policy met; nothing if none is
  InterfaceUse python;
  InterfaceUse torch;
  std::map<std::string, uint64_t> bytes_by_arch;  // by "sm_90a" or "compute_90"
};

struct AuditReport {
  Artifact artifact;
  AuditFacts facts;
  AuditOptions options;
  Strings checked_against;  // "Torch 2.12.0+cu130", ...
  Findings findings;        // errors first
  Findings allowed;

  size_t count(Severity severity) const;
  bool passed() const { return count(Severity::error) == 0; }
  // By its archs and the driver alone.
  bool runs_on_gpus() const;
};

AuditFacts audit_facts(const Artifact& artifact);
// Only whether the platform and Python tags that it claims are true of its binaries.
Findings check_tags(const Artifact& artifact);
// Holds the artifact to its claims, and its imports to each runtime.
AuditReport audit(Artifact artifact, const std::vector<Runtime>& runtimes,
                  const AuditOptions& options);

}  // namespace km
