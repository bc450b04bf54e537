// An audit's result, for people and for programs.
#pragma once

#include "audit/audit.hpp"
#include "formats/document.hpp"

namespace km {

// Its control characters, which a hostile file could aim at a terminal, are escaped.
std::string finding_text(const Finding& finding, const Artifact& artifact);
Value finding_json(const Finding& finding, const Artifact& artifact);

// What it is, what it needs, its sizes, then its findings.
std::string report_text(const AuditReport& report);
Value report_json(const AuditReport& report);

// "sm_80 1.2 MiB, sm_90a 3.4 MiB", by arch.
std::string sizes_text(const std::map<std::string, uint64_t>& bytes_by_arch);

}  // namespace km
