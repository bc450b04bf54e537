#include "pypack/python_source.hpp"

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  km::scan_python({data, size});
  return 0;
}
