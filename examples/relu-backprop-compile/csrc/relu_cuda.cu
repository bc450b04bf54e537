#include <ATen/Dispatch.h>
#include <ATen/OpMathType.h>
#include <c10/cuda/CUDAException.h>
#include <c10/cuda/CUDAGuard.h>
#include <c10/cuda/CUDAStream.h>

#include <algorithm>
#include <cstdint>

#include "relu.h"

namespace {

constexpr int kThreads = 256;
constexpr int64_t kMaxBlocks = 4096;

template <typename T>
__global__ void pass_kernel(T* out, const T* value, const T* gate, int64_t n) {
  const int64_t step = int64_t{gridDim.x} * blockDim.x;
  for (int64_t i = int64_t{blockIdx.x} * blockDim.x + threadIdx.x; i < n; i += step) {
    out[i] = static_cast<at::opmath_type<T>>(gate[i]) <= 0 ? T(0) : value[i];
  }
}

}  // namespace

void pass_where_positive(at::Tensor& out, const at::Tensor& value, const at::Tensor& gate) {
  const c10::cuda::CUDAGuard guard(out.device());
  const cudaStream_t stream = c10::cuda::getCurrentCUDAStream();
  const int64_t n = out.numel();
  const int blocks = static_cast<int>(std::min((n + kThreads - 1) / kThreads, kMaxBlocks));
  AT_DISPATCH_FLOATING_TYPES_AND2(at::kHalf, at::kBFloat16, out.scalar_type(), "relu", [&] {
    if (n == 0) return;  // CUDA refuses an empty grid.
    pass_kernel<<<blocks, kThreads, 0, stream>>>(out.mutable_data_ptr<scalar_t>(),
                                                 value.const_data_ptr<scalar_t>(),
                                                 gate.const_data_ptr<scalar_t>(), n);
    C10_CUDA_KERNEL_LAUNCH_CHECK();
  });
}
