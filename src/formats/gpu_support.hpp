// Which driver serves which CUDA, PTX and GPU. Drivers go by their major number.
#pragma once

#include "formats/arch.hpp"
#include "formats/version.hpp"

namespace km {

// The oldest driver. Past the end of the table it is only a lower bound: one after the last.
int driver_for_cuda(const Version& cuda);
bool driver_is_known(const Version& cuda);

// The newest CUDA that it is known to serve.
Version cuda_of_driver(int driver);

// The first CUDA that has each. For a GPU that is too new for the table, one that is too.
Version cuda_of_ptx(const Version& ptx);
Version cuda_of_gpu(const Arch& gpu);
Version cuda_of_zstd_fatbins();

// CUDA's libraries give 12.8 as 12080.
inline Version cuda_version_of(int number) { return {number / 1000, number % 1000 / 10}; }

}  // namespace km
