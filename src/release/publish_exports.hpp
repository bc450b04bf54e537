// What CMake exports have built for a release. It is in no matrix, so only flags can leave it out.
#pragma once

#include "pipeline/workspace.hpp"
#include "publish/shipment.hpp"

namespace km {

bool is_wanted_export(const DistFile& file, const MatrixOptions& matrix);
bool is_wanted_export(const HubVariant& variant, const MatrixOptions& matrix);

// Each backend that the project asks of Windows or macOS, and for which none of these is built,
// like "cpu on windows". Their versions are those of the machines that build them, so any will do.
Strings missing_exports(const PlannedProject& planned, const MatrixOptions& matrix,
                        const std::vector<HubVariant>& variants);
Strings missing_exports(const PlannedProject& planned, const MatrixOptions& matrix,
                        const std::vector<DistFile>& wheels);

}  // namespace km
