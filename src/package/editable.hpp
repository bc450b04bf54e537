// Editable wheels, which point at the source tree. Packages look for their libraries beside their
// modules, so those go into the tree too.
#pragma once

#include "package/wheel_writer.hpp"
#include "project/distribution.hpp"

namespace km {

// `built` is all that a wheel has beyond `package_files` and its .dist-info. Puts it into the
// project's folder, and returns what the editable wheel holds beside its .dist-info.
std::vector<WheelEntry> make_editable(const Distribution& distribution,
                                      std::vector<WheelEntry> built);

// Whether a wheel with this member is an editable one, of kernmill or of a common backend.
bool is_editable_member(std::string_view name);

}  // namespace km
