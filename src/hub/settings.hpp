// The variables and files from which huggingface_hub takes its settings.
#pragma once

#include "base/files.hpp"

namespace km {

// With no slash at its end.
std::string hub_endpoint();
// From HF_TOKEN, else the file of `hf auth login`. Empty if there is none.
std::string stored_hub_token();
// Whether that token may be sent with requests that could do without.
bool hub_allows_implicit_token();

// Of kernels, which KERNELS_CACHE may set apart.
fs::path hub_cache_root();
bool hub_is_offline();
bool hub_uses_links();

}  // namespace km
