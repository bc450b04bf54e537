// libtvm_ffi.so, looked for at each load until it is found. A process has one, and keeps it.
#pragma once

#include <kernmill/kernmill.h>

#include "base/error.hpp"
#include "base/files.hpp"
#include "formats/version.hpp"

namespace km::loader {

// What a kernel, or TVM-FFI on its behalf, reported.
struct Raised : Error {
  Raised(const std::string& kind, const std::string& message, std::string backtrace);
  std::string kind;
  std::string backtrace;
};

namespace tvm {

// `path` may be empty, the library, or a folder that holds it. Throws an Error that says where it
// looked.
Version start(const fs::path& path);

// Sets up a library that carries modules of its own, and returns the first. It is never released.
void* load_module(const fs::path& path);
// Its `entry` is null if there is none.
kernmill_function module_function(void* module, const char* name);

// This thread's.
Raised take_raised();
void release(kernmill_value& value);
kernmill_value tensor_object(const kernmill_tensor& tensor);
const char* string_in(const kernmill_value& value, size_t& size);
const kernmill_tensor* tensor_in(const kernmill_value& value);

// Both return what was set before.
void* set_stream(kernmill_device device, void* stream);
kernmill_allocator set_allocator(const kernmill_allocator& allocator);

}  // namespace tvm
}  // namespace km::loader
