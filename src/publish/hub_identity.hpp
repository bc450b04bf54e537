// The Hub's Trusted Publishers: a CI job trades proof of its identity for a token.
#pragma once

#include <string>

namespace km {

// `resource` is like "kernels/OWNER/NAME". The identity is HF_OIDC_ID_TOKEN, else GitHub's.
std::string trusted_publisher_token(const std::string& endpoint, const std::string& resource);

}  // namespace km
