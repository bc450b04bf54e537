#include <algorithm>

#include "relu.h"

using torch::headeronly::ScalarType;
using torch::stable::Tensor;

namespace {

template <typename T>
void run(const Tensor& out, const Tensor& input) {
  const T* in = input.const_data_ptr<T>();
  // Testing for "below zero" lets NaN through, as torch.relu does.
  std::transform(in, in + input.numel(), out.mutable_data_ptr<T>(),
                 [](T x) { return x < 0 ? T(0) : x; });
}

}  // namespace

void relu_forward(const Tensor& out, const Tensor& input) {
  if (input.scalar_type() == ScalarType::Float) {
    run<float>(out, input);
  } else {
    run<double>(out, input);
  }
}
