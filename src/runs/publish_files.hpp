// A shipment of built files, taken as they are.
#pragma once

#include "publish/shipment.hpp"
#include "runs/publish_options.hpp"

namespace km {

// `path` is a wheel, or a folder of wheels or variants. `root` is the project around it, or empty.
Shipment shipment_of_files(const fs::path& path, const fs::path& root,
                           const PublishOptions& options, const PublishSettings& settings);

// These serve a project's shipment too.
bool wants_wheels(const PublishSettings& settings);
void apply_tag(Release& release, const std::string& flag);
// Adds the branch, the card and the benchmarks to the variants that were found in `searched`.
void complete_hub_part(Shipment& shipment, const fs::path& searched, const fs::path& root,
                       const HubSettings& settings);

}  // namespace km
