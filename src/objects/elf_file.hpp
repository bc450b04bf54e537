// The sections, symbols and relocations of any 64-bit little-endian ELF file: an object, a cubin
// or a library. It holds views of the bytes that it was given, which must outlive it.
#pragma once

#include "objects/bytes.hpp"

namespace km {

class ElfFile {
 public:
  struct Section {
    std::string_view name;
    std::string_view data;  // empty if it takes no room in the file
    uint64_t size = 0;
    uint32_t type = 0;   // SHT_*
    uint64_t flags = 0;  // SHF_*
    uint32_t link = 0;
    uint32_t info = 0;
    uint64_t alignment = 0;
    uint64_t entry_size = 0;
  };

  struct Symbol {
    std::string_view name;
    uint64_t value = 0;
    uint64_t size = 0;
    unsigned type = 0;     // STT_*
    unsigned binding = 0;  // STB_*
    unsigned other = 0;    // visibility, and a cubin's flags
    uint32_t section = 0;  // 0 if it lies in none
    unsigned special = 0;  // then SHN_UNDEF, SHN_ABS or SHN_COMMON
  };

  struct Relocation {
    uint64_t offset = 0;
    uint32_t type = 0;
    uint32_t symbol = 0;  // in the table that its section links to
    int64_t addend = 0;
  };

  // Whatever is damaged throws "<name> is damaged, or is not a 64-bit ELF <noun>".
  ElfFile(std::string_view bytes, const std::string& name, std::string_view noun = "object");

  unsigned type() const { return type_; }        // ET_*
  unsigned machine() const { return machine_; }  // EM_*
  uint32_t flags() const { return flags_; }
  std::string_view ident() const { return ident_; }
  const ByteReader& reader() const { return reader_; }

  const std::vector<Section>& sections() const { return sections_; }
  const Section& section(uint64_t index) const;
  // The first such section, or null.
  const Section* find(std::string_view name) const;
  const Section* find_type(uint32_t type) const;

  // Cubins for sm_100 and later have a second symbol table, with relocations of its own.
  bool is_symbol_table(const Section& section) const;
  bool is_relocation_table(const Section& section) const;
  std::vector<Symbol> symbols(const Section& table) const;
  // Sorted by offset. They apply to the section `table.info`, and name valid symbols.
  std::vector<Relocation> relocations(const Section& table) const;

 private:
  ByteReader reader_;
  std::string_view ident_;
  unsigned type_ = 0;
  unsigned machine_ = 0;
  uint32_t flags_ = 0;
  std::vector<Section> sections_;
};

}  // namespace km
