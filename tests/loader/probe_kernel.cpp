// A TVM-FFI library that shows what reaches it.
#include <tvm/ffi/container/tensor.h>
#include <tvm/ffi/dtype.h>
#include <tvm/ffi/extra/c_env_api.h>
#include <tvm/ffi/function.h>
#include <tvm/ffi/string.h>

// Each version of the kernel links another.
extern "C" int probe_version();

namespace {

namespace ffi = tvm::ffi;

double mix(int64_t count, double scale, bool negate) { return (negate ? -count : count) * scale; }

ffi::String twice(const ffi::String& text) { return text + text; }

ffi::String describe(DLDataType dtype, DLDevice device, void* pointer) {
  return ffi::DLDataTypeToString(dtype) + "@" + std::to_string(device.device_id) +
         (pointer == nullptr ? " none" : " pointer");
}

int64_t stream(DLDevice device) {
  return reinterpret_cast<int64_t>(TVMFFIEnvGetStream(device.device_type, device.device_id));
}

float corner(ffi::TensorView matrix) {
  return static_cast<float*>(matrix.data_ptr())[matrix.stride(0) * (matrix.size(0) - 1)];
}

ffi::Tensor same(ffi::Tensor tensor) { return tensor; }

ffi::Tensor iota(int64_t count, DLDevice device) {
  const auto tensor = ffi::Tensor::FromEnvAlloc(TVMFFIEnvTensorAlloc, {count, 1},
                                                DLDataType{kDLInt, 32, 1}, device);
  for (int i = 0; i < count; ++i) static_cast<int*>(tensor.data_ptr())[i] = i;
  return tensor;
}

void fail(int64_t number) { TVM_FFI_THROW(IndexError) << "no element " << number; }

}  // namespace

TVM_FFI_DLL_EXPORT_TYPED_FUNC(answer, probe_version)
TVM_FFI_DLL_EXPORT_TYPED_FUNC(mix, mix)
TVM_FFI_DLL_EXPORT_TYPED_FUNC(twice, twice)
TVM_FFI_DLL_EXPORT_TYPED_FUNC(describe, describe)
TVM_FFI_DLL_EXPORT_TYPED_FUNC(stream, stream)
TVM_FFI_DLL_EXPORT_TYPED_FUNC(corner, corner)
TVM_FFI_DLL_EXPORT_TYPED_FUNC(same, same)
TVM_FFI_DLL_EXPORT_TYPED_FUNC(iota, iota)
TVM_FFI_DLL_EXPORT_TYPED_FUNC(fail, fail)
