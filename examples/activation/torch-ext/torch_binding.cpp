#include <ATen/core/Tensor.h>
#include <c10/cuda/CUDAException.h>
#include <c10/cuda/CUDAGuard.h>
#include <c10/cuda/CUDAStream.h>
#include <torch/library.h>

#include <cstdint>
#include <vector>

#include "activation.h"
#include "registration.h"

namespace {

// Checks what both ops ask of their tensors, and returns the dtype.
activation::Dtype validate(const at::Tensor& out, const at::Tensor& input) {
  TORCH_CHECK(out.device() == input.device(), "out and input must be on one device");
  TORCH_CHECK(out.scalar_type() == input.scalar_type(), "out and input must have one dtype");
  TORCH_CHECK(out.is_contiguous() && input.is_contiguous(), "out and input must be contiguous");
  switch (input.scalar_type()) {
    case at::kFloat:
      return activation::Dtype::kFloat32;
    case at::kHalf:
      return activation::Dtype::kFloat16;
    case at::kBFloat16:
      return activation::Dtype::kBFloat16;
    default:
      TORCH_CHECK(false, "input must be float32, float16 or bfloat16, not ", input.scalar_type());
  }
}

void silu_and_mul_out(at::Tensor& out, const at::Tensor& input) {
  const activation::Dtype dtype = validate(out, input);
  TORCH_CHECK(input.dim() > 0 && input.size(-1) % 2 == 0, "input needs an even last dimension");
  const int64_t width = input.size(-1) / 2;
  std::vector<int64_t> shape = input.sizes().vec();
  shape.back() = width;
  TORCH_CHECK(out.sizes().equals(shape), "out must have shape ", c10::IntArrayRef(shape));
  const int64_t rows = width == 0 ? 0 : out.numel() / width;

  const c10::cuda::CUDAGuard guard(input.device());
  C10_CUDA_CHECK(activation::silu_and_mul(out.mutable_data_ptr(), input.const_data_ptr(), rows,
                                          width, dtype, c10::cuda::getCurrentCUDAStream()));
}

void gelu_out(at::Tensor& out, const at::Tensor& input, bool use_tanh) {
  const activation::Dtype dtype = validate(out, input);
  TORCH_CHECK(out.sizes() == input.sizes(), "out must have shape ", input.sizes());
  const auto form = use_tanh ? activation::GeluForm::kTanh : activation::GeluForm::kErf;

  const c10::cuda::CUDAGuard guard(input.device());
  C10_CUDA_CHECK(activation::gelu(out.mutable_data_ptr(), input.const_data_ptr(), input.numel(),
                                  form, dtype, c10::cuda::getCurrentCUDAStream()));
}

}  // namespace

TORCH_LIBRARY_EXPAND(TORCH_EXTENSION_NAME, m) {
  m.def("silu_and_mul(Tensor(a!) out, Tensor input) -> ()");
  m.impl("silu_and_mul", c10::DispatchKey::CUDA, &silu_and_mul_out);
  m.def("gelu(Tensor(a!) out, Tensor input, bool use_tanh) -> ()");
  m.impl("gelu", c10::DispatchKey::CUDA, &gelu_out);
}

REGISTER_EXTENSION(TORCH_EXTENSION_NAME)
