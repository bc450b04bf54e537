// torch/all.h is far more than this file needs. It is here because many real kernels include it,
// which makes this example a fair sample of their compile time.
#include <ATen/OpMathType.h>
#include <c10/cuda/CUDAException.h>
#include <c10/cuda/CUDAGuard.h>
#include <c10/cuda/CUDAStream.h>
#include <torch/all.h>

#include <algorithm>
#include <cstdint>

#include "relu.h"

constexpr int kThreads = 256;
constexpr int64_t kMaxBlocks = 4096;

template <typename T>
__global__ void relu_kernel(T* out, const T* in, int64_t n) {
  const int64_t step = int64_t{gridDim.x} * blockDim.x;
  for (int64_t i = int64_t{blockIdx.x} * blockDim.x + threadIdx.x; i < n; i += step) {
    const T x = in[i];
    // Testing for "below zero" lets NaN through, as torch.relu does.
    out[i] = static_cast<at::opmath_type<T>>(x) < 0 ? T(0) : x;
  }
}

void relu_forward(at::Tensor& out, const at::Tensor& input) {
  const c10::cuda::CUDAGuard guard(input.device());
  const cudaStream_t stream = c10::cuda::getCurrentCUDAStream();
  const int64_t n = input.numel();
  const int blocks = static_cast<int>(std::min((n + kThreads - 1) / kThreads, kMaxBlocks));
  AT_DISPATCH_FLOATING_TYPES_AND2(at::kHalf, at::kBFloat16, input.scalar_type(), "relu", [&] {
    if (n == 0) return;  // CUDA refuses an empty grid.
    relu_kernel<<<blocks, kThreads, 0, stream>>>(out.mutable_data_ptr<scalar_t>(),
                                                 input.const_data_ptr<scalar_t>(), n);
    C10_CUDA_KERNEL_LAUNCH_CHECK();
  });
}
