#include <torch/library.h>

#include "registration.h"
#include "relu.h"

namespace {

#if defined(CUDA_KERNEL)
constexpr auto kDispatchKey = c10::DispatchKey::CUDA;
#else
constexpr auto kDispatchKey = c10::DispatchKey::CPU;
#endif

// Both ops return new tensors: Torch accepts an autograd formula only for a functional op.
at::Tensor forward(const at::Tensor& input) {
  const at::Tensor dense = input.contiguous();
  at::Tensor out = input.new_empty(input.sizes());
  pass_where_positive(out, dense, dense);
  return out;
}

at::Tensor backward(const at::Tensor& grad, const at::Tensor& result) {
  TORCH_CHECK(grad.device() == result.device(), "grad and result must be on one device");
  TORCH_CHECK(grad.scalar_type() == result.scalar_type(), "grad and result must have one dtype");
  TORCH_CHECK(grad.sizes() == result.sizes(), "grad and result must have one shape");
  at::Tensor out = grad.new_empty(grad.sizes());
  pass_where_positive(out, grad.contiguous(), result.contiguous());
  return out;
}

}  // namespace

TORCH_LIBRARY_EXPAND(TORCH_EXTENSION_NAME, m) {
  m.def("relu(Tensor input) -> Tensor");
  m.impl("relu", kDispatchKey, &forward);
  m.def("relu_backward(Tensor grad, Tensor result) -> Tensor");
  m.impl("relu_backward", kDispatchKey, &backward);
}

REGISTER_EXTENSION(TORCH_EXTENSION_NAME)
