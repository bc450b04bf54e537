#include <tvm/ffi/container/tensor.h>
#include <tvm/ffi/dtype.h>
#include <tvm/ffi/error.h>
#include <tvm/ffi/function.h>

#include <algorithm>

#include "relu.h"

namespace {

using tvm::ffi::TensorView;

#if defined(CUDA_KERNEL)
constexpr DLDeviceType kDeviceType = kDLCUDA;
#else
constexpr DLDeviceType kDeviceType = kDLCPU;
#endif
constexpr DLDataType kFloat32{kDLFloat, 32, 1};

// Validates a tensor and returns its first element.
float* floats(TensorView tensor, const char* name) {
  TVM_FFI_CHECK(tensor.device().device_type == kDeviceType, ValueError)
      << name << " is on a device that this build does not serve";
  TVM_FFI_CHECK(tensor.dtype() == kFloat32, TypeError) << name << " must be float32";
  // Producers give empty tensors arbitrary strides.
  TVM_FFI_CHECK(tensor.numel() == 0 || tensor.IsContiguous(), ValueError)
      << name << " must be contiguous";
  return reinterpret_cast<float*>(static_cast<char*>(tensor.data_ptr()) + tensor.byte_offset());
}

bool same_shape(tvm::ffi::ShapeView a, tvm::ffi::ShapeView b) {
  return std::equal(a.begin(), a.end(), b.begin(), b.end());
}

void relu_out(TensorView out, TensorView x) {
  const float* x_data = floats(x, "x");
  float* out_data = floats(out, "out");
  TVM_FFI_CHECK(out.device().device_id == x.device().device_id, ValueError)
      << "out and x must be on one device";
  TVM_FFI_CHECK(same_shape(out.shape(), x.shape()), ValueError) << "out and x must have one shape";
  if (x.numel() > 0) relu_forward(out_data, x_data, x.numel(), x.device());
}

}  // namespace

TVM_FFI_DLL_EXPORT_TYPED_FUNC(relu, relu_out)
