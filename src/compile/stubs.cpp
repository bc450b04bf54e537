#include "compile/stubs.hpp"

#include <elf.h>

#include <map>

#include "pypack/manylinux.hpp"

namespace km {

StubSource stub_source(const std::vector<ElfSymbol>& exports) {
  const auto rank = [](const ElfSymbol& symbol) {
    return std::pair(!symbol.hidden_version,
                     Version::parse(symbol.version.substr(symbol.version.rfind('_') + 1)));
  };
  // Its limits are the same for both CPUs.
  const Policy policy = *Policy::at({2, 28}, "x86_64");
  std::map<std::string_view, const ElfSymbol*> chosen;
  for (const ElfSymbol& symbol : exports) {
    if (!policy.offers(symbol.version) || is_one_of(symbol.name, {"_init", "_fini"})) continue;
    const ElfSymbol*& best = chosen[symbol.name];
    if (best == nullptr || rank(*best) < rank(symbol)) best = &symbol;
  }
  StubSource stub{".section .note.GNU-stack,\"\",%progbits\n"};
  std::map<std::string_view, std::string> by_version;
  for (const auto& [name, symbol] : chosen) {
    const bool tls = symbol->type == STT_TLS;
    const bool data = tls || symbol->type == STT_OBJECT;
    stub.assembly +=
        fmt::format("{1}\n.globl {0}\n.type {0},%{2}\n.size {0},{3}\n{0}: .zero 8\n", name,
                    tls    ? ".section .tbss,\"awT\",%nobits"
                    : data ? ".data"
                           : ".text",
                    data ? "object" : "function", data ? symbol->size : 8);
    if (!symbol->version.empty()) by_version[symbol->version] += fmt::format(" {};", name);
  }
  for (const auto& [version, names] : by_version) {
    stub.version_script += fmt::format("{} {{{} }};\n", version, names);
  }
  return stub;
}

}  // namespace km
