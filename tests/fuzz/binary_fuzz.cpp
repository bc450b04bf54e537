// ELF, PE and Mach-O files, by their first bytes.
#include "base/error.hpp"
#include "objects/elf.hpp"
#include "objects/elf_file.hpp"
#include "objects/macho.hpp"
#include "objects/pe.hpp"

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  const std::string_view bytes(data, size);
  try {
    if (bytes.starts_with("MZ")) {
      for (const std::string& name : km::parse_pe(bytes, "fuzz").exports) km::msvc_name(name);
      return 0;
    }
    if (km::is_macho(bytes)) {
      km::parse_macho(bytes, "fuzz");
      return 0;
    }
    km::parse_elf(bytes, "fuzz");
    const km::ElfFile file(bytes, "fuzz");
    for (const auto& section : file.sections()) {
      if (file.is_symbol_table(section)) file.symbols(section);
      if (file.is_relocation_table(section)) file.relocations(section);
    }
  } catch (const km::Error&) {
  }
  return 0;
}
