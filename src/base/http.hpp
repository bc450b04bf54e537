#pragma once

#include "base/files.hpp"

namespace km {

// Saves `url` at `path`, whole or not at all. Honours the usual proxy variables.
void download(const std::string& url, const fs::path& path);

}  // namespace km
