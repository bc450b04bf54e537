#include "generated/list.h"

#define DECLARE(exponent) int power_##exponent(float* x, long count, void* stream);
EXPONENTS(DECLARE)

extern "C" const char* powers_archs() { return ARCHS; }

// Returns a CUDA status, or -1 for an exponent that has no kernel.
extern "C" int powers_apply(int wanted, float* x, long count, void* stream) {
#define TRY(exponent) \
  if (wanted == (exponent)) return power_##exponent(x, count, stream);
  EXPONENTS(TRY)
  return -1;
}
