// The files that describe a wheel or an sdist.
#pragma once

#include "package/wheel_writer.hpp"
#include "project/release.hpp"

namespace km {

struct WheelMetadata {
  std::string version;
  std::vector<WheelEntry> dist_info;  // METADATA, entry points and licences, by their whole path
  std::vector<WheelEntry> generated;  // the version file, if the project has one
};

// `cell_requirements` are like "torch==2.11.0". Throws InputError, so call it before compiling.
WheelMetadata wheel_metadata(const Distribution& distribution, const Release& release,
                             const WheelFlavor& flavor, const Strings& cell_requirements);

// What holds for every wheel of the release: PKG-INFO is the first of `dist_info`.
WheelMetadata source_metadata(const Distribution& distribution, const Release& release);

// Returns the .dist-info folder, which it makes in `dir`.
fs::path write_dist_info(const Distribution& distribution, const WheelMetadata& metadata,
                         const fs::path& dir);

// "name-version", as in file names.
std::string release_stem(const Distribution& distribution, const std::string& version);

}  // namespace km
