#include <ATen/core/Tensor.h>
#include <torch/library.h>

#include "registration.h"

bool launch_sort_tiles(void* data, int64_t count, int element_size, int tile);

namespace {

void sort_tiles(at::Tensor& values, int64_t tile) {
  TORCH_CHECK(values.is_contiguous() && values.numel() % tile == 0, "need whole tiles");
  TORCH_CHECK(launch_sort_tiles(values.data_ptr(), values.numel(),
                                static_cast<int>(values.element_size()), static_cast<int>(tile)),
              "no kernel for this tile size");
}

}  // namespace

TORCH_LIBRARY_EXPAND(TORCH_EXTENSION_NAME, ops) {
  ops.def("sort_tiles(Tensor! values, int tile) -> ()");
  ops.impl("sort_tiles", at::kCUDA, &sort_tiles);
}

REGISTER_EXTENSION(TORCH_EXTENSION_NAME)
