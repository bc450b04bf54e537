// PEP 825: wheels of one name and version that a label tells apart.
#pragma once

#include "formats/document.hpp"

namespace km {

struct WheelVariant {
  std::optional<Version> torch;  // the series that it is bound to
  std::optional<Version> cuda;
  Archs archs;

  // "torch211_cu130"; "null" for one that fits every machine.
  std::string label() const;
  // Its .dist-info/variant.json, and with `earlier` an index's file for the whole version, which
  // keeps the other labels of that one.
  std::string json(const Value& earlier = {}) const;
};

}  // namespace km
