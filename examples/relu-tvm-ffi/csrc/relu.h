#pragma once

#include <dlpack/dlpack.h>

#include <cstdint>

// Each backend defines this. `n` is positive, and `out` may equal `in`.
void relu_forward(float* out, const float* in, int64_t n, DLDevice device);
