#pragma once

#include <torch/csrc/stable/tensor.h>

// Each backend defines this. The tensors are contiguous, not empty, float32 or float64, and agree
// in shape, dtype and device.
void relu_forward(const torch::stable::Tensor& out, const torch::stable::Tensor& input);
