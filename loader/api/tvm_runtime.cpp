#include "loader/api/tvm_runtime.hpp"

#include <atomic>
#include <cstring>
#include <mutex>

#include "base/process.hpp"
#include "loader/api/dlpack.hpp"
#include "loader/symbols.hpp"

namespace km::loader {

Raised::Raised(const std::string& kind, const std::string& message, std::string backtrace)
    : Error(kind + ": " + message, has(message, "got `DLTensor*`") && has(message, "`ffi.Tensor`")
                                       ? "pass that tensor as a tensor object, not as a view"
                                       : ""),
      kind(kind),
      backtrace(std::move(backtrace)) {}

namespace tvm {
namespace {

constexpr const char* kRuntimeName = "libtvm_ffi.so";

enum Type { kBytesPointer = 9, kSmallString = 11, kSmallBytes, kString = 65, kBytes, kTensor = 70 };

struct Bytes {
  const char* data;
  size_t size;
  std::string str() const { return data == nullptr ? "" : std::string(data, size); }
};

// What follows the header that every object has.
template <class T>
const T* cell_of(const void* object) {
  constexpr size_t kHeaderSize = 24;
  return reinterpret_cast<const T*>(static_cast<const char*>(object) + kHeaderSize);
}

struct Runtime {
  Version version;
  int (*dec_ref)(const void*);
  void (*move_from_raised)(void**);
  int (*get_global)(const Bytes*, void**);
  int (*from_dlpack)(ManagedTensor*, int32_t, int32_t, const void**);
  int (*set_stream)(int32_t, int32_t, void*, void**);
  int (*set_allocator)(DlpackAllocator*, int, DlpackAllocator**);
  DlpackAllocator* (*get_allocator)();
};

std::atomic<const Runtime*> g_runtime;
// What this thread had before it was given an allocator of ours.
thread_local DlpackAllocator* t_displaced = nullptr;

// Global, since kernels need not name it as a dependency.
void* open_runtime(fs::path path) {
  constexpr int kFlags = RTLD_NOW | RTLD_GLOBAL;
  if (void* present = dlopen(kRuntimeName, kFlags | RTLD_NOLOAD)) return present;
  if (path.empty()) path = get_env("KERNMILL_TVM_FFI");
  if (!path.empty()) {
    for (const char* inner : {"tvm_ffi", "lib", kRuntimeName}) {
      if (is_dir(path / inner) || is_file(path / inner)) path /= inner;
    }
    if (void* named = dlopen(fs::absolute(path).c_str(), kFlags)) return named;
    throw Error(dlerror());
  }
  if (void* found = dlopen(kRuntimeName, kFlags)) return found;
  throw Error(
      fmt::format("{}; set KERNMILL_TVM_FFI to that of the apache-tvm-ffi wheel", dlerror()));
}

Runtime bind_runtime(void* library) {
  const auto bind = [&]<class Signature>(Signature*& function, const char* name) {
    function = symbol_in<Signature>(library, name);
    if (function == nullptr) throw Error(fmt::format("this {} lacks {}", kRuntimeName, name));
  };
  Runtime runtime{};
  bind(runtime.dec_ref, "TVMFFIObjectDecRef");
  bind(runtime.move_from_raised, "TVMFFIErrorMoveFromRaised");
  bind(runtime.get_global, "TVMFFIFunctionGetGlobal");
  bind(runtime.from_dlpack, "TVMFFITensorFromDLPackVersioned");
  bind(runtime.set_stream, "TVMFFIEnvSetStream");
  bind(runtime.set_allocator, "TVMFFIEnvSetDLPackManagedTensorAllocator");
  bind(runtime.get_allocator, "TVMFFIEnvGetDLPackManagedTensorAllocator");
  // The first release cannot tell.
  std::array<int32_t, 3> version{0, 1, 0};
  if (const auto ask = symbol_in<void(void*)>(library, "TVMFFIGetVersion")) ask(version.data());
  runtime.version = Version(version[0], version[1]);
  if (runtime.version != Version(0, 1)) {
    throw Error(fmt::format("this {} is version {}, and libkernmill knows the ABI of 0.1",
                            kRuntimeName, runtime.version.str()));
  }
  if (runtime.get_allocator() == nullptr) runtime.set_allocator(allocate_dlpack, 1, nullptr);
  return runtime;
}

const Runtime& runtime() {
  if (g_runtime == nullptr) start({});
  return *g_runtime;
}

void check(int status) {
  if (status != 0) throw take_raised();
}

kernmill_function callable(void* object) {
  return {*cell_of<decltype(kernmill_function::entry)>(object), object};
}

kernmill_value call_global(std::string_view name, std::initializer_list<kernmill_value> args) {
  const Bytes key{name.data(), name.size()};
  void* object = nullptr;
  check(runtime().get_global(&key, &object));
  if (object == nullptr) throw Error(fmt::format("this {} lacks {}", kRuntimeName, name));
  kernmill_value result{};
  const int status =
      callable(object).entry(object, args.begin(), static_cast<int32_t>(args.size()), &result);
  runtime().dec_ref(object);
  check(status);
  return result;
}

kernmill_value object_value(const void* object) {
  kernmill_value value{};
  // The type's index follows the 64-bit reference count.
  std::memcpy(&value.type, static_cast<const char*>(object) + 8, sizeof value.type);
  value.as.pointer = object;
  return value;
}

}  // namespace

Version start(const fs::path& path) {
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  if (g_runtime == nullptr) {
    static const Runtime bound = bind_runtime(open_runtime(path));
    g_runtime = &bound;
  }
  return g_runtime.load()->version;
}

void* load_module(const fs::path& path) {
  const auto module = call_global("ffi.ModuleLoadFromFile", {kernmill_string(path.c_str())});
  return const_cast<void*>(module.as.pointer);
}

kernmill_function module_function(void* module, const char* name) {
  const auto found = call_global("ffi.ModuleGetFunction",
                                 {object_value(module), kernmill_string(name), kernmill_bool(1)});
  if (found.type == KERNMILL_NONE) return {};
  return callable(const_cast<void*>(found.as.pointer));
}

Raised take_raised() {
  void* error = nullptr;
  runtime().move_from_raised(&error);
  if (error == nullptr) return {"RuntimeError", "the function failed and gave no reason", ""};
  const Bytes* parts = cell_of<Bytes>(error);
  Raised raised(parts[0].str(), parts[1].str(), parts[2].str());
  runtime().dec_ref(error);
  return raised;
}

void release(kernmill_value& value) {
  if (value.type >= KERNMILL_FIRST_OBJECT) runtime().dec_ref(value.as.pointer);
  value = {};
}

kernmill_value tensor_object(const kernmill_tensor& tensor) {
  const Runtime& functions = runtime();
  ManagedTensor* managed = borrow_tensor(tensor);
  const void* object = nullptr;
  const int status = functions.from_dlpack(managed, 0, 0, &object);
  if (status != 0) managed->deleter(managed);
  check(status);
  return object_value(object);
}

const char* string_in(const kernmill_value& value, size_t& size) {
  const Bytes* bytes = nullptr;
  if (value.type == kString || value.type == kBytes) bytes = cell_of<Bytes>(value.as.pointer);
  if (value.type == kBytesPointer) bytes = static_cast<const Bytes*>(value.as.pointer);
  if (bytes != nullptr) {
    size = bytes->size;
    return bytes->data;
  }
  if (value.type == kSmallString || value.type == kSmallBytes) {
    size = value.reserved;
    return reinterpret_cast<const char*>(&value.as);
  }
  const char* text =
      value.type == KERNMILL_STRING ? static_cast<const char*>(value.as.pointer) : nullptr;
  size = text != nullptr ? std::strlen(text) : 0;
  return text;
}

const kernmill_tensor* tensor_in(const kernmill_value& value) {
  if (value.type == kTensor) return cell_of<kernmill_tensor>(value.as.pointer);
  if (value.type != KERNMILL_TENSOR) return nullptr;
  return static_cast<const kernmill_tensor*>(value.as.pointer);
}

void* set_stream(kernmill_device device, void* stream) {
  // TVM-FFI indexes a table with these, unchecked.
  if (device.type < 0 || device.type > 255 || device.id < 0 || device.id > 4096)
    throw InputError(fmt::format("there is no device {} of type {}", device.id, device.type));
  void* previous = nullptr;
  check(runtime().set_stream(device.type, device.id, stream, &previous));
  return previous;
}

kernmill_allocator set_allocator(const kernmill_allocator& allocator) {
  const Runtime& functions = runtime();
  const kernmill_allocator previous = std::exchange(thread_allocator(), allocator);
  const bool had = previous.allocate != nullptr;
  const bool has = allocator.allocate != nullptr;
  if (has && !had) check(functions.set_allocator(allocate_dlpack, 0, &t_displaced));
  if (had && !has) check(functions.set_allocator(t_displaced, 0, nullptr));
  return previous;
}

}  // namespace tvm
}  // namespace km::loader
