#pragma once

#include <string>

namespace km {

// The text of a build.toml of edition 3, 4 or 5, as edition 5. Only the keys that must change do:
// comments, order and line ends stay. `name` is for messages. Throws InputError.
std::string to_current_edition(const std::string& text, const std::string& name);

}  // namespace km
