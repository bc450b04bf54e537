#include <cutlass/fast_math.h>

#include "launch.h"

__global__ void add_bias_kernel(float* x, const float* bias, cutlass::FastDivmod by_width, int n) {
  const int i = blockIdx.x * kThreads + threadIdx.x;
  if (i >= n) return;
  int row = 0;
  int column = 0;
  by_width(row, column, i);
  x[i] += bias[column];
}

void add_bias(TensorView x, TensorView bias) {
  float* data = floats(x);
  const float* row = floats(bias);
  TVM_FFI_CHECK(x.ndim() == 2 && x.shape()[1] == bias.numel(), ValueError)
      << "x must be a matrix whose rows are as long as bias";
  launch(x, [&](unsigned blocks, cudaStream_t stream) {
    const cutlass::FastDivmod by_width(bias.numel());
    add_bias_kernel<<<blocks, kThreads, 0, stream>>>(data, row, by_width, x.numel());
  });
}

TVM_FFI_DLL_EXPORT_TYPED_FUNC(add_bias, add_bias)
