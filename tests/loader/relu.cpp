// Runs examples/relu-tvm-ffi from the folder or wheel that is named.
#include <cstdio>
#include <kernmill/kernmill.hpp>

int main(int /*argc*/, char** argv) {
  float x[] = {-1, 2, -3, 4};
  float y[4] = {9, 9, 9, 9};
  const kernmill::Function relu = kernmill::load(argv[1]).function("relu");
  relu(kernmill::Tensor(y, {2, 2}), kernmill::Tensor(x, {2, 2}));
  std::printf("%g %g %g %g\n", y[0], y[1], y[2], y[3]);
}
