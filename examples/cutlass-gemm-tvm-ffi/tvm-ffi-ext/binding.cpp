#include <cuda_runtime_api.h>
#include <tvm/ffi/container/tensor.h>
#include <tvm/ffi/dtype.h>
#include <tvm/ffi/error.h>
#include <tvm/ffi/extra/c_env_api.h>
#include <tvm/ffi/function.h>

#include "gemm.h"

namespace {

using tvm::ffi::TensorView;

constexpr DLDataType kFloat32{kDLFloat, 32, 1};

void check_cuda(cudaError_t status) {
  if (status != cudaSuccess) TVM_FFI_THROW(RuntimeError) << cudaGetErrorString(status);
}

// TVM-FFI passes the caller's stream along, but does not select the tensors' device.
class DeviceGuard {
 public:
  explicit DeviceGuard(int device) {
    check_cuda(cudaGetDevice(&previous_));
    check_cuda(cudaSetDevice(device));
  }
  ~DeviceGuard() { cudaSetDevice(previous_); }
  DeviceGuard(const DeviceGuard&) = delete;
  DeviceGuard& operator=(const DeviceGuard&) = delete;

 private:
  int previous_ = 0;
};

// Validates a tensor and returns its first element.
float* floats(TensorView tensor, const char* name) {
  TVM_FFI_CHECK(tensor.device().device_type == kDLCUDA, ValueError)
      << name << " is on a device that this build does not serve";
  TVM_FFI_CHECK(tensor.dtype() == kFloat32, TypeError) << name << " must be float32";
  // Producers give empty tensors arbitrary strides.
  TVM_FFI_CHECK(tensor.numel() == 0 || tensor.IsContiguous(), ValueError)
      << name << " must be contiguous";
  return reinterpret_cast<float*>(static_cast<char*>(tensor.data_ptr()) + tensor.byte_offset());
}

void gemm_out(TensorView out, TensorView a, TensorView b) {
  const float* a_data = floats(a, "a");
  const float* b_data = floats(b, "b");
  float* out_data = floats(out, "out");
  const int device = out.device().device_id;
  TVM_FFI_CHECK(a.device().device_id == device && b.device().device_id == device, ValueError)
      << "a, b and out must be on one device";
  TVM_FFI_CHECK(a.ndim() == 2 && b.ndim() == 2 && a.size(1) == b.size(0), ValueError)
      << "a and b must have shapes [m, k] and [k, n]";
  TVM_FFI_CHECK(out.ndim() == 2 && out.size(0) == a.size(0) && out.size(1) == b.size(1), ValueError)
      << "out must have shape [m, n]";

  const DeviceGuard guard(device);
  gemm_float32(out_data, a_data, b_data, a.size(0), b.size(1), a.size(1),
               static_cast<cudaStream_t>(TVMFFIEnvGetStream(kDLCUDA, device)));
}

}  // namespace

TVM_FFI_DLL_EXPORT_TYPED_FUNC(gemm, gemm_out)
