// What users paste into their pyproject.toml.
#pragma once

#include "publish/destination.hpp"

namespace km {

struct PinnedWheel {
  WheelName name;
  std::string variant;
  std::string url;
};

// uv wants markers that exclude each other, and none can tell CUDA versions apart: so there is one
// pin for each variant, unless no machine could take wheels of two.
std::vector<UvPin> url_pins(const std::vector<PinnedWheel>& wheels);
UvPin index_pin(const Strings& projects, const Strings& variants, const std::string& url);

// With a comment that names the variants.
std::string pins_text(const std::vector<UvPin>& pins);

}  // namespace km
