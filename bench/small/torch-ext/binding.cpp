#include <torch/all.h>
#include <torch/library.h>

#include "registration.h"

void scale_add(torch::Tensor& out, const torch::Tensor& in, double factor);

TORCH_LIBRARY_EXPAND(TORCH_EXTENSION_NAME, ops) {
  ops.def("scale_add(Tensor! out, Tensor input, float factor) -> ()");
  ops.impl("scale_add", torch::kCUDA, &scale_add);
}

REGISTER_EXTENSION(TORCH_EXTENSION_NAME)
