#include "formats/gpu_support.hpp"

#include <limits>

#include "base/embedded.hpp"
#include "formats/document.hpp"

namespace km {
namespace {

Value table(const char* name) {
  static const Value document = parse_toml(embedded("audit/drivers.toml"), "drivers.toml");
  return document.find(name);
}

Version newest_known_cuda() { return cuda_of_driver(std::numeric_limits<int>::max()); }

}  // namespace

bool driver_is_known(const Version& cuda) { return cuda.series() <= newest_known_cuda(); }

int driver_for_cuda(const Version& cuda) {
  int64_t driver = 0;
  for (const Value& row : table("cuda").entries()) {
    if (Version::parse(row.key()) <= cuda.series()) driver = std::max(driver, row.integer());
  }
  return static_cast<int>(driver) + (driver_is_known(cuda) ? 0 : 1);
}

Version cuda_of_driver(int driver) {
  Version newest(0, 0);
  for (const Value& row : table("cuda").entries()) {
    if (row.integer() <= driver) newest = std::max(newest, Version::parse(row.key()).value());
  }
  return newest;
}

Version cuda_of_ptx(const Version& ptx) {
  return table("ptx").find(ptx.str()).optional_version().value_or(
      Version(ptx.major() + 4, ptx.minor()));
}

Version cuda_of_gpu(const Arch& gpu) {
  if (const Value cuda = table("gpu").find(Arch{gpu.number}.str())) return cuda.version();
  if (gpu.number < 80) return {};
  const Version last = newest_known_cuda();
  return {last.major(), last.minor() + 1};
}

Version cuda_of_zstd_fatbins() { return {12, 4}; }

}  // namespace km
