// From what a user types to a Remote. Credentials come from the URL, from variables and from AWS's
// files: no other service is asked for them.
#pragma once

#include "base/process.hpp"
#include "engine/remote_http.hpp"

namespace km {

// For an http://, https:// or s3:// location. Reaches no server. Throws InputError.
HttpPlace http_place(const std::string& location, const Environment& env);

// Also for a folder. Throws InputError.
std::unique_ptr<Remote> open_remote(const std::string& location, bool read_only);

}  // namespace km
