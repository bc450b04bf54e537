// A shipment of built files, taken as they are.
#pragma once

#include "publish/shipment.hpp"
#include "release/publish_options.hpp"

namespace km {

// `path` is a wheel, or a folder of wheels or variants. `root` is the project around it, or empty.
Shipment shipment_of_files(const fs::path& path, const fs::path& root,
                           const PublishOptions& options, const PublishSettings& settings);

// These serve a project's shipment too.
bool wants_wheels(const PublishSettings& settings);
void apply_tag(Release& release, const std::string& flag);
// A release keeps to the lock, and has the project's archs or those of --archs: images and shells
// set TORCH_CUDA_ARCH_LIST for other ends.
MatrixOptions for_release(MatrixOptions matrix, const fs::path& root);
void refuse_editable(const DistFile& file);
// Adds the branch and the benchmarks to the variants that were found in `searched`, and the card
// beside them. If kernmill built them for the project in `root`, its card is rendered anew.
void complete_hub_part(Shipment& shipment, const fs::path& searched, const fs::path& root,
                       const HubSettings& settings);
// A shipment of the variants in `path`, held to the project in `root` if there is one.
Shipment shipment_of_variants(const fs::path& path, const fs::path& root,
                              const HubSettings& settings, bool partial);

}  // namespace km
