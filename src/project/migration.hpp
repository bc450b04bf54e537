#pragma once

#include <string>

namespace km {

// The text of a build.toml of edition 3 or later, as the newest. Only the keys that must change do:
// comments, order and line ends stay. `name` is for messages. Throws InputError.
std::string to_current_edition(const std::string& text, const std::string& name);

}  // namespace km
