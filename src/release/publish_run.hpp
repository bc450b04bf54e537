#pragma once

#include "release/publish_options.hpp"

namespace km {

// Checks every destination before it sends to any. Returns the exit status.
int run_publish(const PublishOptions& options);

}  // namespace km
