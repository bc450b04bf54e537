#pragma once

#include <cuda_runtime.h>
#include <tvm/ffi/container/tensor.h>
#include <tvm/ffi/dtype.h>
#include <tvm/ffi/extra/c_env_api.h>
#include <tvm/ffi/function.h>

using tvm::ffi::TensorView;

constexpr int kThreads = 256;

// Validates a tensor and returns its first element.
inline float* floats(TensorView x) {
  TVM_FFI_CHECK(x.device().device_type == kDLCUDA, ValueError) << "needs a CUDA array";
  TVM_FFI_CHECK((x.dtype() == DLDataType{kDLFloat, 32, 1}), TypeError) << "needs float32";
  TVM_FFI_CHECK(x.numel() == 0 || x.IsContiguous(), ValueError) << "needs a contiguous array";
  TVM_FFI_CHECK(x.numel() < INT32_MAX - kThreads, ValueError) << "the array is too large";
  return reinterpret_cast<float*>(static_cast<char*>(x.data_ptr()) + x.byte_offset());
}

// Calls `start(blocks, stream)` on the device of `x`, for a thread for each element.
template <class Start>
void launch(TensorView x, Start start) {
  if (x.numel() == 0) return;
  const int device = x.device().device_id;
  int previous = 0;
  cudaGetDevice(&previous);
  cudaSetDevice(device);
  start(static_cast<unsigned>((x.numel() + kThreads - 1) / kThreads),
        static_cast<cudaStream_t>(TVMFFIEnvGetStream(kDLCUDA, device)));
  const cudaError_t status = cudaGetLastError();
  cudaSetDevice(previous);
  TVM_FFI_CHECK(status == cudaSuccess, RuntimeError) << cudaGetErrorString(status);
}
