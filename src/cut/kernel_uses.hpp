// Stands in for a unit's host code: functions that refer to the kernels and device variables that
// it instantiates, and do nothing else.
#pragma once

#include <memory>

#include "cut/unit_text.hpp"
#include "formats/nvcc_stub.hpp"

namespace km {

bool is_kernel_use(const UnitText& text, uint32_t declaration);

// The unit's text with those functions, placed so that cicc emits the kernels in the stub's order.
class WithKernelUses {
 public:
  // Throws an Error for a kernel that cannot be named outside its launch.
  WithKernelUses(std::string_view preprocessed, const HeaderRoots& roots, const NvccStub& stub);
  WithKernelUses(const WithKernelUses&) = delete;
  WithKernelUses& operator=(const WithKernelUses&) = delete;

  const UnitText& text() const { return *text_; }

 private:
  std::string source_;
  std::unique_ptr<UnitText> text_;  // refers to `source_`
};

}  // namespace km
