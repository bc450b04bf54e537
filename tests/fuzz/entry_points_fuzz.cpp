#include "wheel_properties.hpp"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  return km::properties::demand(km::properties::of_entry_points, data, size);
}
