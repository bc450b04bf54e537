#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>

// out[m, n] = a[m, k] * b[k, n], all dense and row-major, on the current device. `out` overlaps
// neither input. Throws std::runtime_error on failure.
void gemm_float32(float* out, const float* a, const float* b, int64_t m, int64_t n, int64_t k,
                  cudaStream_t stream);
