#include <ATen/core/Tensor.h>
#include <c10/cuda/CUDAGuard.h>
#include <c10/cuda/CUDAStream.h>
#include <torch/library.h>

#include "gemm.h"
#include "registration.h"

namespace {

at::Tensor gemm(const at::Tensor& a, const at::Tensor& b) {
  TORCH_CHECK(a.device() == b.device(), "a and b must be on one device");
  TORCH_CHECK(a.scalar_type() == at::kFloat && b.scalar_type() == at::kFloat,
              "a and b must be float32");
  TORCH_CHECK(a.dim() == 2 && b.dim() == 2 && a.size(1) == b.size(0),
              "a and b must have shapes [m, k] and [k, n], not ", a.sizes(), " and ", b.sizes());

  const c10::cuda::CUDAGuard guard(a.device());
  const at::Tensor dense_a = a.contiguous();
  const at::Tensor dense_b = b.contiguous();
  at::Tensor out = a.new_empty({a.size(0), b.size(1)});
  gemm_float32(out.mutable_data_ptr<float>(), dense_a.const_data_ptr<float>(),
               dense_b.const_data_ptr<float>(), a.size(0), b.size(1), a.size(1),
               c10::cuda::getCurrentCUDAStream());
  return out;
}

}  // namespace

TORCH_LIBRARY_EXPAND(TORCH_EXTENSION_NAME, m) {
  m.def("gemm(Tensor a, Tensor b) -> Tensor");
  m.impl("gemm", c10::DispatchKey::CUDA, &gemm);
}

REGISTER_EXTENSION(TORCH_EXTENSION_NAME)
