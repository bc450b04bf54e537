// Which device code runs on which GPU, under which driver. Drivers go by their major number.
#pragma once

#include "formats/arch.hpp"
#include "formats/version.hpp"

namespace km {

// Whether machine code, or PTX, for `code` serves the GPU.
bool machine_code_runs(const Arch& code, const Arch& gpu);
bool ptx_runs(const Arch& code, const Arch& gpu);
// Whether the machine code or the PTX of any of `archs` does.
bool any_runs(const Archs& archs, const Arch& gpu);

// The oldest driver. Past the end of the table, these give a lower bound.
int driver_for_cuda(const Version& cuda);
int driver_for_ptx(const Version& ptx);
int driver_for_gpu(const Arch& gpu);
int driver_for_zstd_fatbins();

// The newest that it serves.
Version cuda_of_driver(int driver);
Version cuda_of_ptx(const Version& ptx);

}  // namespace km
