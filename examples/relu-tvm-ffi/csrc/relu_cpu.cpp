#include <algorithm>

#include "relu.h"

void relu_forward(float* out, const float* in, int64_t n, DLDevice /*device*/) {
  // Testing for "below zero" lets NaN through, as torch.relu does.
  std::transform(in, in + n, out, [](float x) { return x < 0 ? 0.0f : x; });
}
