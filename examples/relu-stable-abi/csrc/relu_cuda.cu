#include <cuda_runtime.h>
#include <torch/csrc/inductor/aoti_torch/c/shim.h>
#include <torch/csrc/stable/accelerator.h>
#include <torch/headeronly/util/Exception.h>
#include <torch/headeronly/util/shim_utils.h>

#include <algorithm>
#include <cstdint>

#include "relu.h"

using torch::headeronly::ScalarType;
using torch::stable::Tensor;

namespace {

constexpr int kThreads = 256;
constexpr int64_t kMaxBlocks = 4096;

template <typename T>
__global__ void relu_kernel(T* out, const T* in, int64_t n) {
  const int64_t step = int64_t{gridDim.x} * blockDim.x;
  for (int64_t i = int64_t{blockIdx.x} * blockDim.x + threadIdx.x; i < n; i += step) {
    const T x = in[i];
    // Testing for "below zero" lets NaN through, as torch.relu does.
    out[i] = x < 0 ? T(0) : x;
  }
}

// At ABI 2.10 only the C shim hands out the raw stream.
cudaStream_t current_stream(int32_t device) {
  void* stream = nullptr;
  TORCH_ERROR_CODE_CHECK(aoti_torch_get_current_cuda_stream(device, &stream));
  return static_cast<cudaStream_t>(stream);
}

template <typename T>
void launch(const Tensor& out, const Tensor& input) {
  const int32_t device = input.get_device_index();
  const torch::stable::accelerator::DeviceGuard guard(device);
  const int64_t n = input.numel();
  const int blocks = static_cast<int>(std::min((n + kThreads - 1) / kThreads, kMaxBlocks));
  relu_kernel<<<blocks, kThreads, 0, current_stream(device)>>>(out.mutable_data_ptr<T>(),
                                                               input.const_data_ptr<T>(), n);
  const cudaError_t status = cudaGetLastError();
  STD_TORCH_CHECK(status == cudaSuccess, "relu: ", cudaGetErrorString(status));
}

}  // namespace

void relu_forward(const Tensor& out, const Tensor& input) {
  if (input.scalar_type() == ScalarType::Float) {
    launch<float>(out, input);
  } else {
    launch<double>(out, input);
  }
}
