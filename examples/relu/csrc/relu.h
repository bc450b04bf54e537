#pragma once

#include <ATen/core/Tensor.h>

// Each backend defines this. The tensors are contiguous and agree in shape, dtype and device.
void relu_forward(at::Tensor& out, const at::Tensor& input);
