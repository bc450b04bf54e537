#include <ATen/Dispatch.h>

#include <algorithm>

#include "relu.h"

void relu_forward(at::Tensor& out, const at::Tensor& input) {
  AT_DISPATCH_FLOATING_TYPES_AND2(at::kHalf, at::kBFloat16, input.scalar_type(), "relu", [&] {
    const scalar_t* in = input.const_data_ptr<scalar_t>();
    // Testing for "below zero" lets NaN through, as torch.relu does.
    std::transform(in, in + input.numel(), out.mutable_data_ptr<scalar_t>(),
                   [](scalar_t x) { return x < 0 ? scalar_t(0) : x; });
  });
}
