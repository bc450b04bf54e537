// torch_program DEVICE OPERATOR SOURCE...: a libtorch program that loads each kernel and then calls
// its operator. It prints the variant and, if the result is a multiple of silu_and_mul's, which.
#include <ATen/core/Tensor.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/randn.h>
#include <ATen/ops/silu.h>
#include <dlfcn.h>

#include <cstdio>
#include <kernmill/kernmill.hpp>

namespace {

void try_kernel(const char* device, const char* name, const char* source) {
  const kernmill::Kernel kernel = kernmill::load(source, {.backend = device});
  const at::Tensor x = at::randn({64, 512}, at::Device(device));
  const at::Tensor out = x.new_zeros({64, 256});
  c10::Stack stack{out, x};
  c10::Dispatcher::singleton().findSchemaOrThrow(kernel.op(name).c_str(), "").callBoxed(stack);

  const at::Tensor expected = at::silu(x.narrow(1, 0, 256)).mul(x.narrow(1, 256, 256));
  const auto factor = out.abs().sum().div(expected.abs().sum()).round().item<double>();
  const bool right = out.allclose(expected.mul(factor), 1e-4, 1e-5);
  std::printf("%s %s %g\n", kernel->variant, right ? "gives" : "is wrong by", factor);
}

}  // namespace

int main(int argc, char** argv) {
  for (int i = 3; i < argc; ++i) {
    try {
      try_kernel(argv[1], argv[2], argv[i]);
    } catch (const std::exception& error) {
      std::printf("%s\n", error.what());
    }
  }
  // Nothing may have brought Python, or stand-ins for it, into everybody's sight.
  return dlsym(RTLD_DEFAULT, "PyModule_Create2") == nullptr ? 0 : 1;
}
