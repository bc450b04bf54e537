#include "loader/api/dlpack.hpp"

#include <cstdlib>
#include <memory>

#include "base/error.hpp"
#include "base/text.hpp"

namespace km::loader {
namespace {

constexpr size_t kAlignment = 64;

struct OwnedTensor {
  ManagedTensor managed;
  std::vector<int64_t> shape;
  std::vector<int64_t> strides;
  kernmill_allocator allocator{};  // of the data, unless that is borrowed

  // The strides are row-major.
  explicit OwnedTensor(const kernmill_tensor& like) {
    if (like.ndim < 0 || (like.ndim > 0 && like.shape == nullptr))
      throw InputError("the tensor has no shape");
    shape.assign(like.shape, like.shape + like.ndim);
    strides.resize(shape.size());
    for (size_t i = shape.size(); i-- > 0;) {
      strides[i] = elements;
      if (shape[i] < 0 || __builtin_mul_overflow(elements, shape[i], &elements))
        throw InputError("the tensor's shape is negative or too large");
    }
    managed.owner = this;
    managed.deleter = [](ManagedTensor* self) { delete static_cast<OwnedTensor*>(self->owner); };
    managed.tensor = {nullptr, like.device, like.ndim, like.dtype, shape.data(), strides.data(), 0};
  }
  OwnedTensor(const OwnedTensor&) = delete;
  ~OwnedTensor() {
    if (allocator.release != nullptr)
      allocator.release(allocator.context, managed.tensor.data, managed.tensor.device);
  }

  int64_t elements = 1;
};

kernmill_allocator default_allocator(kernmill_device device) {
  if (device.type != KERNMILL_CPU)
    throw Error("the kernel makes a tensor on a device, and this thread has set no allocator");
  return {[](void*, size_t bytes, kernmill_device) {
            return std::aligned_alloc(kAlignment,
                                      (bytes + kAlignment - 1) / kAlignment * kAlignment);
          },
          [](void*, void* data, kernmill_device) { std::free(data); }, nullptr};
}

}  // namespace

ManagedTensor* borrow_tensor(const kernmill_tensor& tensor) {
  auto owned = std::make_unique<OwnedTensor>(tensor);
  if (tensor.strides != nullptr) std::copy_n(tensor.strides, tensor.ndim, owned->strides.begin());
  owned->managed.tensor.data = tensor.data;
  owned->managed.tensor.byte_offset = tensor.byte_offset;
  return &owned.release()->managed;
}

kernmill_allocator& thread_allocator() {
  thread_local kernmill_allocator allocator{};
  return allocator;
}

int allocate_dlpack(const kernmill_tensor* prototype, ManagedTensor** out, void* context,
                    void (*set_error)(void*, const char*, const char*)) try {
  auto owned = std::make_unique<OwnedTensor>(*prototype);
  const kernmill_allocator allocator = thread_allocator().allocate != nullptr
                                           ? thread_allocator()
                                           : default_allocator(prototype->device);
  int64_t bits = 0;
  if (__builtin_mul_overflow(owned->elements, prototype->dtype.bits * prototype->dtype.lanes,
                             &bits))
    throw Error("the tensor is too large");
  if (const size_t bytes = (static_cast<size_t>(bits) + 7) / 8; bytes > 0) {
    owned->managed.tensor.data = allocator.allocate(allocator.context, bytes, prototype->device);
    if (owned->managed.tensor.data == nullptr) {
      set_error(context, "MemoryError", fmt::format("no room for {} bytes", bytes).c_str());
      return -1;
    }
    owned->allocator = allocator;
  }
  *out = &owned.release()->managed;
  return 0;
} catch (const std::exception& error) {
  set_error(context, "RuntimeError", error.what());
  return -1;
}

}  // namespace km::loader
