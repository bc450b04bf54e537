// silu_and_mul for the CPU, times FACTOR, through the C functions of Torch's stable ABI. It imports
// from Python as a Hub kernel does, and data as well.
#include <Python.h>
#include <math.h>
#include <stdint.h>

#ifndef FACTOR
#define FACTOR 1
#define ID "_lint"
#endif

typedef void Boxed(uint64_t* stack, uint64_t inputs, uint64_t outputs);
int aoti_torch_library_init_def(const char* ns, const char* file, uint32_t line, void** library);
int aoti_torch_library_def(void* library, const char* schema);
int aoti_torch_library_impl(void* library, const char* name, Boxed* function);
int aoti_torch_get_data_ptr(uint64_t tensor, void* data);
int aoti_torch_get_size(uint64_t tensor, int64_t dimension, int64_t* size);
int aoti_torch_delete_tensor_object(uint64_t tensor);

static void silu_and_mul(uint64_t* stack, uint64_t inputs, uint64_t outputs) {
  float *out, *in;
  int64_t rows, width;
  aoti_torch_get_data_ptr(stack[0], &out);
  aoti_torch_get_data_ptr(stack[1], &in);
  aoti_torch_get_size(stack[0], 0, &rows);
  aoti_torch_get_size(stack[0], 1, &width);
  for (int64_t row = 0; row < rows; ++row, in += 2 * width, out += width) {
    for (int64_t i = 0; i < width; ++i)
      out[i] = FACTOR * in[i] / (1 + expf(-in[i])) * in[width + i];
  }
  for (uint64_t i = outputs; i < inputs; ++i) aoti_torch_delete_tensor_object(stack[i]);
}

static void use_python(uint64_t* stack, uint64_t inputs, uint64_t outputs) {
  for (uint64_t i = outputs; i < inputs; ++i) aoti_torch_delete_tensor_object(stack[i]);
  PyErr_SetObject(PyExc_ValueError, Py_None);
}

__attribute__((constructor)) static void define_operators(void) {
  static void* library;  // kept, or a leak checker reports it
  aoti_torch_library_init_def(ID, __FILE__, __LINE__, &library);
  aoti_torch_library_def(library, "silu_and_mul(Tensor! out, Tensor input) -> ()");
  aoti_torch_library_impl(library, "silu_and_mul", silu_and_mul);
  aoti_torch_library_def(library, "use_python(Tensor! out, Tensor input) -> ()");
  aoti_torch_library_impl(library, "use_python", use_python);
}

PyMODINIT_FUNC PyInit_kernel(void) {
  static PyModuleDef definition = {PyModuleDef_HEAD_INIT, ID};
  return PyModule_Create(&definition);
}
