// Included from C, C++ and CUDA.
#pragma once

#include <stdint.h>

#if defined(CUDA_KERNEL)
#include <cuda_runtime_api.h>
#endif

#ifdef __cplusplus
extern "C" {
#endif

enum { kMaxTerms = 8 };

// Small enough to pass to a CUDA kernel by value.
typedef struct Polynomial {
  int terms;                      // From 1 to kMaxTerms.
  float coefficients[kMaxTerms];  // The constant term comes first.
} Polynomial;

// out[i] = p(in[i]). `n` is positive, and the arrays do not overlap.
#if defined(CUDA_KERNEL)
cudaError_t horner_cuda(float* out, const float* in, int64_t n, Polynomial p, cudaStream_t stream);
#else
void horner_cpu(float* out, const float* in, int64_t n, Polynomial p);
#endif

#ifdef __cplusplus
}
#endif
