// libkernmill: finds, verifies, loads and calls compute kernels. C99 or C++.
//
// Every function may be called from any thread, and none throws. One that can fail returns NULL
// or an error. The library allocates errors and kernels, and later releases may add fields at
// their ends.
#ifndef KERNMILL_KERNMILL_H
#define KERNMILL_KERNMILL_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

// Such as "0.1.0".
const char* kernmill_version(void);

// Errors

enum {
  KERNMILL_FAILED = 1,      // none of the others, such as a full disk
  KERNMILL_INVALID = 2,     // a bad argument or option, or unreadable input
  KERNMILL_NOT_FOUND = 3,   // no such path, repository, version or function
  KERNMILL_NO_VARIANT = 4,  // see `rejections`
  KERNMILL_UNTRUSTED = 5,
  KERNMILL_UNVERIFIED = 6,  // the files do not match their digests, or lack required ones
  KERNMILL_NETWORK = 7,
  KERNMILL_RAISED = 8  // by the kernel; see `kind`
};

typedef struct kernmill_rejection {
  const char* variant;
  const char* reason;
} kernmill_rejection;

// No string is NULL.
typedef struct kernmill_error {
  int32_t code;
  const char* message;
  const char* hint;
  const char* kind;  // of what a kernel raised, such as "ValueError"
  const char* backtrace;
  const kernmill_rejection* rejections;
  size_t rejection_count;
} kernmill_error;

void kernmill_error_free(kernmill_error* error);

// Kernels

// No string is NULL; what does not apply is empty.
typedef struct kernmill_kernel {
  const char* name;
  const char* variant;       // or the wheel's file name
  const char* path;          // of the folder that holds its files
  const char* library;       // the path of its shared library
  const char* op_namespace;  // of a Torch kernel: its operators are "<op_namespace>::<name>"
  const char* commit;
  const char* const* warnings;
  size_t warning_count;
} kernmill_kernel;

// `source` is a folder, a wheel or "owner/name". `options` is NULL, or "key=value" strings and then
// NULL, such as {"version=1", "backend=cpu", NULL}.
kernmill_error* kernmill_load(const char* source, const char* const* options,
                              kernmill_kernel** kernel);
// Chooses, downloads and verifies as kernmill_load does, but loads nothing.
kernmill_error* kernmill_fetch(const char* source, const char* const* options,
                               kernmill_kernel** kernel);
// Its code stays loaded, so its functions, operators and results remain valid.
void kernmill_kernel_free(kernmill_kernel* kernel);

// Values. These have the layouts of DLPack's DLDevice, DLDataType and DLTensor, and of TVMFFIAny.

enum { KERNMILL_CPU = 1, KERNMILL_CUDA = 2 };

typedef struct kernmill_device {
  int32_t type;
  int32_t id;
} kernmill_device;

enum {
  KERNMILL_DTYPE_INT = 0,
  KERNMILL_DTYPE_UINT = 1,
  KERNMILL_DTYPE_FLOAT = 2,
  KERNMILL_DTYPE_BFLOAT = 4,
  KERNMILL_DTYPE_BOOL = 6
};

typedef struct kernmill_dtype {
  uint8_t code;
  uint8_t bits;
  uint16_t lanes;
} kernmill_dtype;

typedef struct kernmill_tensor {
  void* data;
  kernmill_device device;
  int32_t ndim;
  kernmill_dtype dtype;
  const int64_t* shape;
  const int64_t* strides;  // in elements; some kernels cannot do without
  uint64_t byte_offset;    // many kernels ignore it
} kernmill_tensor;

enum {
  KERNMILL_NONE = 0,
  KERNMILL_INT = 1,
  KERNMILL_BOOL = 2,
  KERNMILL_FLOAT = 3,
  KERNMILL_POINTER = 4,
  KERNMILL_DTYPE = 5,
  KERNMILL_DEVICE = 6,
  KERNMILL_TENSOR = 7,
  KERNMILL_STRING = 8,
  KERNMILL_FIRST_OBJECT = 64  // from here on, a value must be released
};

typedef struct kernmill_value {
  int32_t type;
  uint32_t reserved;  // 0
  union {
    int64_t integer;  // also of a bool
    double real;
    const void* pointer;
    kernmill_dtype dtype;
    kernmill_device device;
  } as;
} kernmill_value;

// These borrow what they are given.
static inline kernmill_value kernmill_int(int64_t number) {
  kernmill_value value = {KERNMILL_INT, 0, {number}};
  return value;
}
static inline kernmill_value kernmill_bool(int flag) {
  kernmill_value value = {KERNMILL_BOOL, 0, {flag != 0}};
  return value;
}
static inline kernmill_value kernmill_float(double number) {
  kernmill_value value = {KERNMILL_FLOAT, 0, {0}};
  value.as.real = number;
  return value;
}
static inline kernmill_value kernmill_string(const char* text) {
  kernmill_value value = {KERNMILL_STRING, 0, {0}};
  value.as.pointer = text;
  return value;
}
// Of a kernmill_tensor or a DLTensor.
static inline kernmill_value kernmill_view(const void* tensor) {
  kernmill_value value = {KERNMILL_TENSOR, 0, {0}};
  value.as.pointer = tensor;
  return value;
}

// For a parameter of type tvm::ffi::Tensor, which takes no view. Copies the shape and strides, and
// borrows the data for as long as the value lives or the kernel keeps it.
kernmill_error* kernmill_tensor_object(const void* tensor, kernmill_value* value);

// Both give NULL for a value of another type, and point into the value. `size` may be NULL.
const char* kernmill_value_string(const kernmill_value* value, size_t* size);
const kernmill_tensor* kernmill_value_tensor(const kernmill_value* value);
// Of any value; leaves none.
void kernmill_value_release(kernmill_value* value);

// Calls

typedef struct kernmill_function {
  int (*entry)(void* self, const kernmill_value* args, int32_t count, kernmill_value* result);
  void* self;
} kernmill_function;

kernmill_error* kernmill_get_function(const kernmill_kernel* kernel, const char* name,
                                      kernmill_function* function);
// `result` may be NULL.
kernmill_error* kernmill_call(const kernmill_function* function, const kernmill_value* args,
                              int32_t count, kernmill_value* result);
// For those who call `entry` themselves, with a zeroed result: why it did not return 0. Call it on
// the same thread.
kernmill_error* kernmill_take_raised(void);

// C and C++ callers get kernmill_call inline; the symbol is for other languages.
static inline kernmill_error* kernmill_call_inline(const kernmill_function* function,
                                                   const kernmill_value* args, int32_t count,
                                                   kernmill_value* result) {
  kernmill_value value = {KERNMILL_NONE, 0, {0}};
  if (!function || !function->entry || !args) return kernmill_call(function, args, count, result);
  const int status = function->entry(function->self, args, count, &value);
  if (result) *result = value;
  if (!result && value.type >= KERNMILL_FIRST_OBJECT) kernmill_value_release(&value);
  return status == 0 ? NULL : kernmill_take_raised();
}
#define kernmill_call(...) kernmill_call_inline(__VA_ARGS__)

// The stream, such as a cudaStream_t, for this thread's later calls. `previous` may be NULL.
kernmill_error* kernmill_set_stream(kernmill_device device, void* stream, void** previous);

typedef struct kernmill_allocator {
  // Aligned to 64 bytes; NULL if there is no room. `bytes` is never 0.
  void* (*allocate)(void* context, size_t bytes, kernmill_device device);
  // Runs on whichever thread drops the tensor.
  void (*release)(void* context, void* data, kernmill_device device);
  void* context;
} kernmill_allocator;

// For the tensors that kernels make in this thread's later calls. NULL, or a NULL `allocate`, goes
// back to the default, which serves only the CPU. `previous` may be NULL.
kernmill_error* kernmill_set_allocator(const kernmill_allocator* allocator,
                                       kernmill_allocator* previous);

#ifdef __cplusplus
}
#endif

#endif
