#include <ATen/core/Tensor.h>
#include <torch/library.h>

#include <algorithm>

#if defined(CUDA_KERNEL)
#include <c10/cuda/CUDAException.h>
#include <c10/cuda/CUDAGuard.h>
#include <c10/cuda/CUDAStream.h>
#endif

#include "horner.h"
#include "registration.h"

namespace {

at::Tensor horner(const at::Tensor& input, c10::ArrayRef<double> coefficients) {
  TORCH_CHECK(input.scalar_type() == at::kFloat, "input must be float32");
  TORCH_CHECK(!coefficients.empty() && coefficients.size() <= kMaxTerms, "expected 1 to ",
              int{kMaxTerms}, " coefficients");
  Polynomial p{static_cast<int>(coefficients.size()), {}};
  std::copy(coefficients.begin(), coefficients.end(), p.coefficients);

  const at::Tensor dense = input.contiguous();
  at::Tensor out = input.new_empty(input.sizes());
  if (out.numel() == 0) return out;
#if defined(CUDA_KERNEL)
  const c10::cuda::CUDAGuard guard(input.device());
  C10_CUDA_CHECK(horner_cuda(out.mutable_data_ptr<float>(), dense.const_data_ptr<float>(),
                             out.numel(), p, c10::cuda::getCurrentCUDAStream()));
#else
  horner_cpu(out.mutable_data_ptr<float>(), dense.const_data_ptr<float>(), out.numel(), p);
#endif
  return out;
}

}  // namespace

TORCH_LIBRARY_EXPAND(TORCH_EXTENSION_NAME, m) {
  m.def("horner(Tensor input, float[] coefficients) -> Tensor");
#if defined(CUDA_KERNEL)
  m.impl("horner", c10::DispatchKey::CUDA, &horner);
#else
  m.impl("horner", c10::DispatchKey::CPU, &horner);
#endif
}

REGISTER_EXTENSION(TORCH_EXTENSION_NAME)
