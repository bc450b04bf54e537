#include "formats/gpu_support.hpp"

#include "base/embedded.hpp"
#include "formats/document.hpp"

namespace km {
namespace {

Value table(const char* name) {
  static const Value document = parse_toml(embedded("audit/drivers.toml"), "drivers.toml");
  return document.find(name);
}

}  // namespace

bool machine_code_runs(const Arch& code, const Arch& gpu) {
  if (code.suffix == 'a') return code.number == gpu.number;
  return code.major() == gpu.major() && code.number <= gpu.number;
}

bool ptx_runs(const Arch& code, const Arch& gpu) {
  return code.suffix != 0 ? machine_code_runs(code, gpu) : code.number <= gpu.number;
}

int driver_for_cuda(const Version& cuda) {
  int64_t driver = 0;
  for (const Value& row : table("cuda").entries()) {
    if (Version::parse(row.key()) <= cuda.series()) driver = std::max(driver, row.integer());
  }
  return static_cast<int>(driver);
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

int driver_for_ptx(const Version& ptx) { return driver_for_cuda(cuda_of_ptx(ptx)); }

int driver_for_gpu(const Arch& gpu) {
  const Value cuda = table("gpu").find(Arch{gpu.number}.str());
  return cuda ? driver_for_cuda(cuda.version()) : 0;
}

int driver_for_zstd_fatbins() { return driver_for_cuda({12, 4}); }

bool any_runs(const Archs& archs, const Arch& gpu) {
  return std::ranges::any_of(archs, [&](const Arch& arch) {
    return machine_code_runs(arch, gpu) || (arch.ptx && ptx_runs(arch, gpu));
  });
}

}  // namespace km
