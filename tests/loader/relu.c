// Runs examples/relu-tvm-ffi from the folder or wheel that is named.
#include <kernmill/kernmill.h>
#include <stdio.h>

int main(int argc, char** argv) {
  float x[] = {-1, 2, -3, 4}, y[] = {9, 9, 9, 9};
  const int64_t size = 4, stride = 1;
  kernmill_tensor in = {x, {KERNMILL_CPU, 0}, 1, {KERNMILL_DTYPE_FLOAT, 32, 1}, &size, &stride, 0};
  kernmill_tensor out = in;
  out.data = y;
  const kernmill_value args[] = {kernmill_view(&out), kernmill_view(&in)};

  kernmill_kernel* kernel = NULL;
  kernmill_function relu;
  kernmill_error* error = kernmill_load(argc > 1 ? argv[1] : NULL, NULL, &kernel);
  if (!error) error = kernmill_get_function(kernel, "relu", &relu);
  if (!error) error = kernmill_call(&relu, args, 2, NULL);
  kernmill_kernel_free(kernel);
  if (error) {
    fprintf(stderr, "%s\n", error->message);
    kernmill_error_free(error);
    return 1;
  }
  printf("%g %g %g %g\n", y[0], y[1], y[2], y[3]);
  return 0;
}
