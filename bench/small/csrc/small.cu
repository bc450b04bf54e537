// A small kernel with the includes that most real ones have.
#include <ATen/cuda/CUDAContext.h>
#include <c10/cuda/CUDAGuard.h>
#include <torch/all.h>

template <class T>
__global__ void scale_add_kernel(T* out, const T* in, float factor, int64_t count) {
  const int64_t i = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (i < count) out[i] = static_cast<float>(out[i]) + factor * static_cast<float>(in[i]);
}

void scale_add(torch::Tensor& out, const torch::Tensor& in, double factor) {
  TORCH_CHECK(out.is_contiguous() && in.is_contiguous(), "the tensors must be contiguous");
  const at::cuda::OptionalCUDAGuard guard(device_of(in));
  const cudaStream_t stream = at::cuda::getCurrentCUDAStream();
  const int64_t count = in.numel();
  AT_DISPATCH_FLOATING_TYPES_AND2(at::kHalf, at::kBFloat16, in.scalar_type(), "scale_add", [&] {
    scale_add_kernel<<<(count + 255) / 256, 256, 0, stream>>>(
        out.data_ptr<scalar_t>(), in.data_ptr<scalar_t>(), static_cast<float>(factor), count);
  });
}
