// libkernmill for C++17: owners and exceptions over kernmill.h, and nothing that it lacks.
#pragma once

#include <kernmill/kernmill.h>

#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

namespace kernmill {

using Device = kernmill_device;
using DType = kernmill_dtype;

constexpr Device cpu() { return {KERNMILL_CPU, 0}; }
constexpr Device cuda(int id = 0) { return {KERNMILL_CUDA, id}; }

inline constexpr DType float16{KERNMILL_DTYPE_FLOAT, 16, 1};
inline constexpr DType bfloat16{KERNMILL_DTYPE_BFLOAT, 16, 1};

template <class T>
constexpr DType dtype_of() {
  static_assert(std::is_arithmetic_v<T>, "name this type's dtype yourself");
  return {std::is_same_v<T, bool>       ? KERNMILL_DTYPE_BOOL
          : std::is_floating_point_v<T> ? KERNMILL_DTYPE_FLOAT
          : std::is_signed_v<T>         ? KERNMILL_DTYPE_INT
                                        : KERNMILL_DTYPE_UINT,
          sizeof(T) * 8, 1};
}

// `what()` is the message and the hint; `error->code` and the other fields are kernmill_error's.
class Error : public std::runtime_error {
 public:
  explicit Error(kernmill_error* error)
      : std::runtime_error(error->message + std::string(*error->hint ? "\nhint: " : "") +
                           error->hint),
        error_(error, kernmill_error_free) {}
  const kernmill_error* operator->() const { return error_.get(); }

 private:
  std::shared_ptr<kernmill_error> error_;
};

inline void check(kernmill_error* error) {
  if (error != nullptr) throw Error(error);
}

// A view of memory that someone else owns. Without strides it is row-major.
class Tensor {
 public:
  Tensor(const void* data, DType dtype, std::vector<int64_t> shape, Device device = cpu(),
         std::vector<int64_t> strides = {})
      : shape_(std::move(shape)), strides_(std::move(strides)) {
    if (strides_.empty()) {
      strides_.assign(shape_.size(), 1);
      for (size_t i = shape_.size(); i > 1; --i) strides_[i - 2] = strides_[i - 1] * shape_[i - 1];
    }
    if (strides_.size() != shape_.size())
      throw std::invalid_argument("a tensor needs one stride for each dimension");
    const auto ndim = static_cast<int32_t>(shape_.size());
    view_ = {const_cast<void*>(data), device, ndim, dtype, shape_.data(), strides_.data(), 0};
  }
  template <class T>
  Tensor(const T* data, std::vector<int64_t> shape, Device device = cpu(),
         std::vector<int64_t> strides = {})
      : Tensor(data, dtype_of<T>(), std::move(shape), device, std::move(strides)) {}
  Tensor(const Tensor& other)
      : Tensor(other.view_.data, other.view_.dtype, other.shape_, other.view_.device,
               other.strides_) {}
  Tensor(Tensor&&) = default;
  Tensor& operator=(const Tensor& other) { return *this = Tensor(other); }
  Tensor& operator=(Tensor&&) = default;

  const kernmill_tensor& view() const { return view_; }

 private:
  std::vector<int64_t> shape_;
  std::vector<int64_t> strides_;
  kernmill_tensor view_;
};

// A result, which may also be an argument. The accessors throw std::invalid_argument for a value of
// another type, and views last as long as the value.
class Value {
 public:
  Value() = default;
  Value(Value&& other) noexcept : raw_(std::exchange(other.raw_, {})) {}
  Value& operator=(Value&& other) noexcept {
    std::swap(raw_, other.raw_);
    return *this;
  }
  ~Value() {
    if (raw_.type >= KERNMILL_FIRST_OBJECT) kernmill_value_release(&raw_);
  }

  // For a parameter of type tvm::ffi::Tensor; see kernmill_tensor_object.
  template <class T>
  static Value tensor_object(const T& tensor);

  bool is_none() const { return raw_.type == KERNMILL_NONE; }
  int64_t as_int() const { return expect(raw_.type == KERNMILL_INT, "an integer").integer; }
  bool as_bool() const { return expect(raw_.type == KERNMILL_BOOL, "a bool").integer != 0; }
  double as_float() const { return expect(raw_.type == KERNMILL_FLOAT, "a float").real; }
  std::string_view as_string() const {
    size_t size = 0;
    const char* text = kernmill_value_string(&raw_, &size);
    expect(text != nullptr, "a string");
    return {text, size};
  }
  const kernmill_tensor& as_tensor() const {
    const kernmill_tensor* tensor = kernmill_value_tensor(&raw_);
    expect(tensor != nullptr, "a tensor");
    return *tensor;
  }
  const kernmill_value& raw() const { return raw_; }

 private:
  friend class Function;
  const decltype(kernmill_value::as)& expect(bool holds, const char* what) const {
    if (!holds) throw std::invalid_argument(std::string("the value is not ") + what);
    return raw_.as;
  }

  kernmill_value raw_{};
};

namespace detail {

// kernmill_tensor, or DLTensor from any copy of dlpack.h.
template <class T, class = void>
inline constexpr bool is_dlpack = false;
template <class T>
inline constexpr bool is_dlpack<T, std::void_t<decltype(T::byte_offset), decltype(T::ndim)>> =
    sizeof(T) == sizeof(kernmill_tensor);

template <class T>
kernmill_value argument(const T& item) {
  using Pointee = std::remove_cv_t<std::remove_pointer_t<std::decay_t<T>>>;
  kernmill_value value{};
  if constexpr (std::is_same_v<T, Tensor>) {
    value = kernmill_view(&item.view());
  } else if constexpr (is_dlpack<T>) {
    value = kernmill_view(&item);
  } else if constexpr (std::is_same_v<T, Value>) {
    value = item.raw();
  } else if constexpr (std::is_same_v<T, kernmill_value>) {
    value = item;
  } else if constexpr (std::is_same_v<T, bool>) {
    value = kernmill_bool(item);
  } else if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
    value = kernmill_int(static_cast<int64_t>(item));
  } else if constexpr (std::is_floating_point_v<T>) {
    value = kernmill_float(item);
  } else if constexpr (std::is_same_v<T, std::string>) {
    value = kernmill_string(item.c_str());
  } else if constexpr (std::is_same_v<T, DType>) {
    value.type = KERNMILL_DTYPE;
    value.as.dtype = item;
  } else if constexpr (std::is_same_v<T, Device>) {
    value.type = KERNMILL_DEVICE;
    value.as.device = item;
  } else if constexpr (!std::is_null_pointer_v<T> && !std::is_same_v<T, std::nullopt_t>) {
    static_assert(
        std::is_pointer_v<std::decay_t<T>> &&
            (std::is_same_v<Pointee, char> || is_dlpack<Pointee> || std::is_void_v<Pointee>),
        "a kernel takes no such argument: wrap arrays in a kernmill::Tensor");
    value.as.pointer = item;
    value.type = value.as.pointer == nullptr     ? KERNMILL_NONE
                 : std::is_same_v<Pointee, char> ? KERNMILL_STRING
                 : is_dlpack<Pointee>            ? KERNMILL_TENSOR
                                                 : KERNMILL_POINTER;
  }
  return value;
}

[[noreturn, gnu::cold, gnu::noinline]] inline void throw_raised() {
  throw Error(kernmill_take_raised());
}

}  // namespace detail

template <class T>
Value Value::tensor_object(const T& tensor) {
  const kernmill_value view = detail::argument(tensor);
  Value value;
  check(kernmill_tensor_object(kernmill_value_tensor(&view), &value.raw_));
  return value;
}

// Valid for the life of the process.
class Function {
 public:
  explicit Function(kernmill_function function) : function_(function) {}

  template <class... Args>
  Value operator()(const Args&... args) const {
    const kernmill_value values[sizeof...(Args) > 0 ? sizeof...(Args) : 1]{
        detail::argument(args)...};
    Value result;
    if (function_.entry(function_.self, values, sizeof...(Args), &result.raw_) != 0)
      detail::throw_raised();
    return result;
  }

 private:
  kernmill_function function_;
};

// The keys of the C API. What is left empty is found out, or not used.
struct Options {
  // Of a repository: one of these three.
  std::optional<int> version{};
  std::string revision{};
  std::string lock{};

  std::string backend{};
  std::optional<int> device{};
  std::string variant{};
  std::string library{};
  bool trust_remote_code = false;
  bool require_digests = false;
  bool check_arch = true;
  bool offline = false;
  bool quiet = false;
  std::string cache{};
  std::string token{};
  std::string tvm_ffi_library{};
  std::vector<std::string> more{};  // any other, as "key=value"

  std::vector<std::string> strings() const {
    std::vector<std::string> all = more;
    const auto add = [&](const char* key, const std::string& value) {
      if (!value.empty()) all.push_back(key + ("=" + value));
    };
    add("version", version ? std::to_string(*version) : "");
    add("revision", revision);
    add("lock", lock);
    add("backend", backend);
    add("device", device ? std::to_string(*device) : "");
    add("variant", variant);
    add("library", library);
    add("trust_remote_code", trust_remote_code ? "true" : "");
    add("require_digests", require_digests ? "true" : "");
    add("check_arch", check_arch ? "" : "false");
    add("offline", offline ? "true" : "");
    add("quiet", quiet ? "true" : "");
    add("cache", cache);
    add("token", token);
    add("tvm_ffi_library", tvm_ffi_library);
    return all;
  }
};

// `kernel->variant` and the other fields are kernmill_kernel's. Copies share one.
class Kernel {
 public:
  explicit Kernel(kernmill_kernel* kernel) : kernel_(kernel, kernmill_kernel_free) {}
  const kernmill_kernel* operator->() const { return kernel_.get(); }

  // Of a TVM-FFI kernel.
  Function function(const std::string& name) const {
    kernmill_function found{};
    check(kernmill_get_function(kernel_.get(), name.c_str(), &found));
    return Function(found);
  }
  // Of a Torch kernel: the operator's name in the dispatcher.
  std::string op(const std::string& name) const {
    return *kernel_->op_namespace ? kernel_->op_namespace + ("::" + name) : name;
  }

 private:
  std::shared_ptr<kernmill_kernel> kernel_;
};

namespace detail {

inline Kernel open(decltype(kernmill_load)* how, const std::string& source,
                   const Options& options) {
  const std::vector<std::string> texts = options.strings();
  std::vector<const char*> pointers(texts.size() + 1);
  for (size_t i = 0; i < texts.size(); ++i) pointers[i] = texts[i].c_str();
  kernmill_kernel* kernel = nullptr;
  check(how(source.c_str(), pointers.data(), &kernel));
  return Kernel(kernel);
}

}  // namespace detail

inline Kernel load(const std::string& source, const Options& options = {}) {
  return detail::open(kernmill_load, source, options);
}
inline Kernel fetch(const std::string& source, const Options& options = {}) {
  return detail::open(kernmill_fetch, source, options);
}

// This thread's calls use the stream until the end of the scope.
class StreamScope {
 public:
  StreamScope(Device device, void* stream) : device_(device) {
    check(kernmill_set_stream(device, stream, &previous_));
  }
  StreamScope(const StreamScope&) = delete;
  StreamScope& operator=(const StreamScope&) = delete;
  ~StreamScope() { kernmill_error_free(kernmill_set_stream(device_, previous_, nullptr)); }

 private:
  Device device_;
  void* previous_ = nullptr;
};

// This thread's calls use the allocator until the end of the scope.
class AllocatorScope {
 public:
  explicit AllocatorScope(const kernmill_allocator& allocator) {
    check(kernmill_set_allocator(&allocator, &previous_));
  }
  AllocatorScope(const AllocatorScope&) = delete;
  AllocatorScope& operator=(const AllocatorScope&) = delete;
  ~AllocatorScope() { kernmill_error_free(kernmill_set_allocator(&previous_, nullptr)); }

 private:
  kernmill_allocator previous_{};
};

}  // namespace kernmill
