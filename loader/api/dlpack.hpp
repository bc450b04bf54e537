// Tensors that have an owner, as DLPack 1 passes them.
#pragma once

#include <kernmill/kernmill.h>

namespace km::loader {

// DLManagedTensorVersioned.
struct ManagedTensor {
  uint32_t major = 1;
  uint32_t minor = 0;
  void* owner = nullptr;
  void (*deleter)(ManagedTensor*) = nullptr;
  uint64_t flags = 0;
  kernmill_tensor tensor{};
};

// DLPackManagedTensorAllocator.
using DlpackAllocator = int(const kernmill_tensor* prototype, ManagedTensor** out, void* context,
                            void (*set_error)(void* context, const char* kind,
                                              const char* message));

// With a shape and strides of its own, over the same data.
ManagedTensor* borrow_tensor(const kernmill_tensor& tensor);

// DLPack's allocator takes no context, so ours is the calling thread's.
kernmill_allocator& thread_allocator();
DlpackAllocator allocate_dlpack;

}  // namespace km::loader
