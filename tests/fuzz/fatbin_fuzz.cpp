#include "objects/device_code.hpp"

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  const std::string_view bytes(data, size);
  km::find_fatbin(bytes, size / 2);
  try {
    for (const km::FatbinEntry& entry : km::parse_fatbin(bytes, "fuzz")) {
      if (entry.size < 1 << 20) km::describe_device_code(entry);
    }
  } catch (const km::Error&) {
  }
  return 0;
}
