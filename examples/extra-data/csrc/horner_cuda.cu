#include <algorithm>

#include "horner.h"

namespace {

constexpr int kThreads = 256;
constexpr int64_t kMaxBlocks = 4096;

__global__ void horner_kernel(float* out, const float* in, int64_t n, Polynomial p) {
  const int64_t step = int64_t{gridDim.x} * blockDim.x;
  for (int64_t i = int64_t{blockIdx.x} * blockDim.x + threadIdx.x; i < n; i += step) {
    const float x = in[i];
    float sum = p.coefficients[p.terms - 1];
    for (int k = p.terms - 2; k >= 0; --k) sum = sum * x + p.coefficients[k];
    out[i] = sum;
  }
}

}  // namespace

cudaError_t horner_cuda(float* out, const float* in, int64_t n, Polynomial p, cudaStream_t stream) {
  const int blocks = static_cast<int>(std::min((n + kThreads - 1) / kThreads, kMaxBlocks));
  horner_kernel<<<blocks, kThreads, 0, stream>>>(out, in, n, p);
  return cudaGetLastError();
}
