// The audit of what a build has staged, before it is put in place.
#pragma once

#include "audit/audit.hpp"
#include "formats/document.hpp"
#include "pipeline/goal_steps.hpp"

namespace km {

class OutputAudit {
 public:
  explicit OutputAudit(FileDigests& digests, bool offline = false)
      : digests_(digests), offline_(offline) {}

  // Audits a variant's folder, or a wheel, against the toolchains of the goals in it, and shows
  // the findings under `name`. The project's own `allow` is added to that of `options`.
  AuditReport check(const fs::path& staged, const std::string& name,
                    const std::vector<const Goal*>& goals, AuditOptions options = {});

  // For the build's report: every finding so far.
  const Value& findings() const { return findings_; }

 private:
  FileDigests& digests_;
  bool offline_;
  Value findings_ = Value::list();
  Strings shown_;
};

}  // namespace km
