#include <ATen/Dispatch.h>

#include <algorithm>

#include "relu.h"

void pass_where_positive(at::Tensor& out, const at::Tensor& value, const at::Tensor& gate) {
  AT_DISPATCH_FLOATING_TYPES_AND2(at::kHalf, at::kBFloat16, out.scalar_type(), "relu", [&] {
    const scalar_t* values = value.const_data_ptr<scalar_t>();
    std::transform(values, values + out.numel(), gate.const_data_ptr<scalar_t>(),
                   out.mutable_data_ptr<scalar_t>(),
                   [](scalar_t v, scalar_t g) { return g <= 0 ? scalar_t(0) : v; });
  });
}
