#include <torch/library.h>

#include "registration.h"
#include "relu.h"

namespace {

void relu_out(at::Tensor& out, const at::Tensor& input) {
  TORCH_CHECK(out.device() == input.device(), "out and input must be on one device");
  TORCH_CHECK(out.scalar_type() == input.scalar_type(), "out and input must have one dtype");
  TORCH_CHECK(out.sizes() == input.sizes(), "out and input must have one shape");
  TORCH_CHECK(out.is_contiguous(), "out must be contiguous");
  relu_forward(out, input.contiguous());
}

}  // namespace

TORCH_LIBRARY_EXPAND(TORCH_EXTENSION_NAME, m) {
  m.def("relu(Tensor(a!) out, Tensor input) -> ()");
#if defined(CUDA_KERNEL)
  m.impl("relu", c10::DispatchKey::CUDA, &relu_out);
#else
  m.impl("relu", c10::DispatchKey::CPU, &relu_out);
#endif
}

REGISTER_EXTENSION(TORCH_EXTENSION_NAME)
