#pragma once

#include <ATen/core/Tensor.h>

// out = gate <= 0 ? 0 : value. That is ReLU when both are its input, and ReLU's gradient when
// `gate` is its result. Each backend defines this. The tensors are contiguous and agree in shape,
// dtype and device.
void pass_where_positive(at::Tensor& out, const at::Tensor& value, const at::Tensor& gate);
