#include <cutlass/cutlass.h>
#include <cutlass/gemm/device/gemm.h>

#include <algorithm>
#include <limits>
#include <stdexcept>
#include <string>

#include "gemm.h"

namespace {

using RowMajor = cutlass::layout::RowMajor;

// SIMT, not tensor cores: it keeps full float32 precision, asks for no alignment and serves every
// architecture.
using Gemm = cutlass::gemm::device::Gemm<float, RowMajor, float, RowMajor, float, RowMajor, float,
                                         cutlass::arch::OpClassSimt>;

[[noreturn]] void fail(const char* reason) {
  throw std::runtime_error(std::string("gemm: ") + reason);
}

}  // namespace

void gemm_float32(float* out, const float* a, const float* b, int64_t m, int64_t n, int64_t k,
                  cudaStream_t stream) {
  if (m == 0 || n == 0) return;
  // CUTLASS rounds each dimension up to whole tiles, in an int.
  if (std::max({m, n, k}) > std::numeric_limits<int>::max() - Gemm::ThreadblockShape::kMN) {
    fail("a dimension is too large");
  }
  if (k == 0) {  // Every element is an empty sum.
    const cudaError_t error = cudaMemsetAsync(out, 0, sizeof(float) * m * n, stream);
    if (error != cudaSuccess) fail(cudaGetErrorString(error));
    return;
  }

  const cutlass::gemm::GemmCoord size(static_cast<int>(m), static_cast<int>(n),
                                      static_cast<int>(k));
  // With alpha = 1 and beta = 0 the addend is never read, so `out` can stand in for it.
  const Gemm::Arguments arguments(size, {a, RowMajor(k)}, {b, RowMajor(n)}, {out, RowMajor(n)},
                                  {out, RowMajor(n)}, {1.0f, 0.0f});
  cutlass::Status status = Gemm::can_implement(arguments);
  if (status == cutlass::Status::kSuccess) status = Gemm()(arguments, nullptr, stream);
  if (status != cutlass::Status::kSuccess) fail(cutlassGetStatusString(status));
}
