#include "horner.h"

void horner_cpu(float* restrict out, const float* restrict in, int64_t n, Polynomial p) {
  for (int64_t i = 0; i < n; ++i) {
    float sum = p.coefficients[p.terms - 1];
    for (int k = p.terms - 2; k >= 0; --k) sum = sum * in[i] + p.coefficients[k];
    out[i] = sum;
  }
}
