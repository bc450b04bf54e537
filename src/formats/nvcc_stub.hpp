// The stub that cicc writes for the host compiler: it registers every kernel and device variable.
#pragma once

#include "base/text.hpp"

namespace km {

struct Registered {
  std::string symbol;  // as in the PTX
  std::string name;    // C++, with template arguments: `ns::scale<float>`
  std::string type;    // a kernel's pointer type; empty for a variable

  bool is_instance() const { return has(name, "<"); }
};

struct NvccStub {
  std::vector<Registered> kernels;  // in the order of the PTX
  std::vector<Registered> variables;
  // Each has the form `typedef <type> <name>;` and may use earlier ones.
  std::vector<std::pair<std::string, std::string>> typedefs;  // name and declaration
};

// Throws an Error at a registration that it does not know.
NvccStub parse_nvcc_stub(std::string_view text);

}  // namespace km
