// Unrolled optimiser steps, whose divisions and roots cost ptxas far more than cicc.
// bench/shortcuts.py adds them to heavy.cu.
#include <cstdint>

template <class T, int Items>
__global__ void adam(T* weight, T* mean, T* variance, const T* gradient, T rate, T bias) {
  const int64_t first = int64_t{blockIdx.x} * blockDim.x * Items + threadIdx.x;
#pragma unroll
  for (int item = 0; item < Items; ++item) {
    const int64_t i = first + item * blockDim.x;
    mean[i] += (gradient[i] - mean[i]) / 10;
    variance[i] += (gradient[i] * gradient[i] - variance[i]) / 1000;
    weight[i] -= rate * (mean[i] / bias) / (sqrt(variance[i] / bias) + T{1e-8F});
  }
}

template <class T, int... Items>
bool adam_by_tile(T* state, int64_t count, int items, T rate, T bias) {
  const auto launch = [&](auto kernel) {
    kernel<<<count / (128 * items), 128>>>(state, state + count, state + 2 * count,
                                           state + 3 * count, rate, bias);
    return true;
  };
  return ((items == Items && launch(adam<T, Items>)) || ...);
}
