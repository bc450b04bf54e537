#include <cstdlib>

#include "base/error.hpp"
#include "cut/borrowing.hpp"
#include "cut/cut.hpp"
#include "cut/guards.hpp"

// The input stands for a system header, whose text the host pass has too.
extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  const std::string header(data, size);
  const std::string text = "# 0 \"k.cu\"\n# 1 \"k.cu\"\nint before;\n# 1 \"h.h\" 1 3\n" + header +
                           "\n# 2 \"k.cu\" 2\nint after = used(a::b);\n";
  std::string cut;
  try {
    cut = km::cut_device_pass(text, km::digest_host_pass(text), {true, true});
    km::with_borrowed_text(header, text);
    km::rewrite_operator_list("ATen/Functions.h", [&](const std::string& name) {
      return km::has(name, "/ops/") ? header : "#include <ATen/ops/a.h>\n";
    });
    km::require_no_type_names(header);
    km::require_kernels_of(header, text);
  } catch (const km::Error&) {
    return 0;
  }
  // The unit's own text is never lost.
  if (!km::has(cut, "int before;")) std::abort();
  return 0;
}
