// No Torch header is reached from here, so the device code is the same for every Torch version.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>

namespace activation {

enum class Dtype { kFloat32, kFloat16, kBFloat16 };
enum class GeluForm { kErf, kTanh };

// `in` is [rows, 2 * width] and `out` is [rows, width], both dense.
cudaError_t silu_and_mul(void* out, const void* in, int64_t rows, int64_t width, Dtype dtype,
                         cudaStream_t stream);

// `out` may equal `in`.
cudaError_t gelu(void* out, const void* in, int64_t n, GeluForm form, Dtype dtype,
                 cudaStream_t stream);

}  // namespace activation
