// What a binary uses of Python, Torch and CUDA, by its imports alone.
#pragma once

#include "audit/binary.hpp"
#include "audit/symbols.hpp"

namespace km {

// How far an interface is used: not at all, only its stable part, or beyond that.
struct InterfaceUse {
  bool used = false;
  Strings unstable;
  Version since;  // the oldest release that has all of the stable part that is used

  bool stable() const { return used && unstable.empty(); }
  void merge(const InterfaceUse& other);
};

InterfaceUse python_use(const Binary& binary);
InterfaceUse torch_use(const Binary& binary);
// Whether it needs one of Torch's own libraries, or imports from one.
bool uses_torch(const Binary& binary);
bool uses_tvm_ffi(const Binary& binary);

struct CudaUse {
  int major = 0;
  std::string evidence;
};
// One for each of the toolkit's libraries that it needs, or else one for its device code.
std::vector<CudaUse> cuda_uses(const Binary& binary);

}  // namespace km
