#include <torch/csrc/stable/library.h>
#include <torch/headeronly/util/Exception.h>

#include "registration.h"
#include "relu.h"

namespace {

using torch::headeronly::ScalarType;
using torch::stable::Tensor;

void relu_out(const Tensor& out, const Tensor& input) {
  const ScalarType dtype = input.scalar_type();
  STD_TORCH_CHECK(dtype == ScalarType::Float || dtype == ScalarType::Double,
                  "input must be float32 or float64");
  STD_TORCH_CHECK(out.device() == input.device(), "out and input must be on one device");
  STD_TORCH_CHECK(out.scalar_type() == dtype, "out and input must have one dtype");
  STD_TORCH_CHECK(out.sizes().equals(input.sizes()), "out and input must have one shape");
  STD_TORCH_CHECK(out.is_contiguous() && input.is_contiguous(), "out and input must be contiguous");
  if (input.numel() > 0) relu_forward(out, input);
}

}  // namespace

STABLE_TORCH_LIBRARY_EXPAND(TORCH_EXTENSION_NAME, m) {
  m.def("relu(Tensor(a!) out, Tensor input) -> ()");
}

#if defined(CUDA_KERNEL)
STABLE_TORCH_LIBRARY_IMPL_EXPAND(TORCH_EXTENSION_NAME, CUDA, m) {
  m.impl("relu", TORCH_BOX(&relu_out));
}
#else
STABLE_TORCH_LIBRARY_IMPL_EXPAND(TORCH_EXTENSION_NAME, CPU, m) {
  m.impl("relu", TORCH_BOX(&relu_out));
}
#endif

REGISTER_EXTENSION(TORCH_EXTENSION_NAME)
