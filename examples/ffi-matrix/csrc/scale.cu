#include "launch.h"

__global__ void scale_kernel(float* x, float factor, int n) {
  const int i = blockIdx.x * kThreads + threadIdx.x;
  if (i < n) x[i] *= factor;
}

void scale(TensorView x, double factor) {
  float* data = floats(x);
  launch(x, [&](unsigned blocks, cudaStream_t stream) {
    scale_kernel<<<blocks, kThreads, 0, stream>>>(data, factor, x.numel());
  });
}

TVM_FFI_DLL_EXPORT_TYPED_FUNC(scale, scale)
