// The audit of the very files that are about to be sent, whoever built them.
#pragma once

#include "audit/runtime_source.hpp"
#include "publish/shipment.hpp"

namespace km {

struct ReleaseAuditOptions {
  SourceOptions source;
  fs::path scratch;
  Strings allow;            // codes
  Strings allow_undefined;  // patterns
};

// Fills in each `audit`. Prints the errors, and throws if there are any.
void audit_shipment(Shipment& shipment, const ReleaseAuditOptions& options);

}  // namespace km
