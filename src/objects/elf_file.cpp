#include "objects/elf_file.hpp"

#include <elf.h>

namespace km {
namespace {

constexpr uint32_t kCudaGlobal = SHT_LOPROC + 0x07;
constexpr uint32_t kCudaLocal = SHT_LOPROC + 0x09;
constexpr uint32_t kCudaShared = SHT_LOPROC + 0x0a;
constexpr uint32_t kCudaReservedShared = SHT_LOPROC + 0x15;
constexpr uint32_t kCudaSecondRelocations = SHT_LOPROC + 0x82;
constexpr uint32_t kCudaSecondSymbols = SHT_LOPROC + 0x85;

bool takes_no_room(unsigned machine, uint32_t type) {
  return type == SHT_NULL || type == SHT_NOBITS ||
         (machine == EM_CUDA && (type == kCudaGlobal || type == kCudaLocal || type == kCudaShared ||
                                 type == kCudaReservedShared));
}

}  // namespace

ElfFile::ElfFile(std::string_view bytes, const std::string& name, std::string_view noun)
    : reader_(fmt::format("{} is damaged, or is not a 64-bit ELF {}", name, noun)) {
  const auto header = reader_.at<Elf64_Ehdr>(bytes, 0);
  if (!bytes.starts_with(ELFMAG) || header.e_ident[EI_CLASS] != ELFCLASS64 ||
      header.e_ident[EI_DATA] != ELFDATA2LSB || header.e_shoff == 0) {
    reader_.fail();
  }
  ident_ = bytes.substr(0, EI_NIDENT);
  type_ = header.e_type;
  machine_ = header.e_machine;
  flags_ = header.e_flags;

  const auto raw = [&](uint64_t index) {
    return reader_.at<Elf64_Shdr>(bytes, header.e_shoff + index * sizeof(Elf64_Shdr));
  };
  // Numbers that do not fit the file's header are in that of section 0.
  const uint64_t count = header.e_shnum != 0 ? header.e_shnum : raw(0).sh_size;
  const auto table = raw(header.e_shstrndx == SHN_XINDEX ? raw(0).sh_link : header.e_shstrndx);
  const std::string_view names = reader_.slice(bytes, table.sh_offset, table.sh_size);
  for (uint64_t i = 0; i < count; ++i) {
    const Elf64_Shdr entry = raw(i);
    sections_.push_back({.name = reader_.string(names, entry.sh_name),
                         .data = takes_no_room(machine_, entry.sh_type)
                                     ? std::string_view()
                                     : reader_.slice(bytes, entry.sh_offset, entry.sh_size),
                         .size = entry.sh_size,
                         .type = entry.sh_type,
                         .flags = entry.sh_flags,
                         .link = entry.sh_link,
                         .info = entry.sh_info,
                         .alignment = entry.sh_addralign,
                         .entry_size = entry.sh_entsize});
  }
  // The ptxas of CUDA 12.1 links the users of the symbol table to another section.
  const Section* symbols = machine_ == EM_CUDA ? find_type(SHT_SYMTAB) : nullptr;
  for (Section& user : sections_) {
    if (symbols != nullptr && user.link != 0 && user.link < count && !is_symbol_table(user) &&
        !is_symbol_table(sections_[user.link]))
      user.link = static_cast<uint32_t>(symbols - sections_.data());
  }
}

const ElfFile::Section& ElfFile::section(uint64_t index) const {
  if (index >= sections_.size()) reader_.fail();
  return sections_[index];
}

const ElfFile::Section* ElfFile::find(std::string_view name) const {
  const auto found = std::ranges::find(sections_, name, &Section::name);
  return found == sections_.end() ? nullptr : &*found;
}

const ElfFile::Section* ElfFile::find_type(uint32_t type) const {
  const auto found = std::ranges::find(sections_, type, &Section::type);
  return found == sections_.end() ? nullptr : &*found;
}

bool ElfFile::is_symbol_table(const Section& section) const {
  return section.type == SHT_SYMTAB || section.type == SHT_DYNSYM ||
         (machine_ == EM_CUDA && section.type == kCudaSecondSymbols);
}

bool ElfFile::is_relocation_table(const Section& section) const {
  return section.type == SHT_REL || section.type == SHT_RELA ||
         (machine_ == EM_CUDA && section.type == kCudaSecondRelocations);
}

std::vector<ElfFile::Symbol> ElfFile::symbols(const Section& table) const {
  const std::string_view names = section(table.link).data;
  std::string_view wide_indexes;
  for (const Section& other : sections_) {
    if (other.type == SHT_SYMTAB_SHNDX && &section(other.link) == &table) wide_indexes = other.data;
  }
  std::vector<Symbol> all;
  for (size_t i = 0; i < table.data.size() / sizeof(Elf64_Sym); ++i) {
    const auto raw = reader_.at<Elf64_Sym>(table.data, i * sizeof(Elf64_Sym));
    Symbol symbol{.name = reader_.string(names, raw.st_name),
                  .value = raw.st_value,
                  .size = raw.st_size,
                  .type = ELF64_ST_TYPE(unsigned{raw.st_info}),
                  .binding = static_cast<unsigned>(ELF64_ST_BIND(raw.st_info)),
                  .other = raw.st_other};
    if (raw.st_shndx == SHN_XINDEX) {
      symbol.section = reader_.at<uint32_t>(wide_indexes, i * sizeof(uint32_t));
    } else if (raw.st_shndx >= SHN_LORESERVE) {
      symbol.special = raw.st_shndx;
    } else {
      symbol.section = raw.st_shndx;
    }
    if (symbol.section >= sections_.size()) reader_.fail();
    all.push_back(symbol);
  }
  return all;
}

std::vector<ElfFile::Relocation> ElfFile::relocations(const Section& table) const {
  const Section& symbols = section(table.link);
  if (!is_symbol_table(symbols) || table.info >= sections_.size()) reader_.fail();
  const bool addends = table.type != SHT_REL;
  const size_t size = addends ? sizeof(Elf64_Rela) : sizeof(Elf64_Rel);
  std::vector<Relocation> all;
  for (size_t at = 0; at < table.data.size(); at += size) {
    const auto raw = reader_.at<Elf64_Rel>(table.data, at);
    if (ELF64_R_SYM(raw.r_info) >= symbols.data.size() / sizeof(Elf64_Sym)) reader_.fail();
    all.push_back({raw.r_offset, static_cast<uint32_t>(ELF64_R_TYPE(raw.r_info)),
                   static_cast<uint32_t>(ELF64_R_SYM(raw.r_info)),
                   addends ? reader_.at<int64_t>(table.data, at + sizeof(Elf64_Rel)) : 0});
  }
  std::ranges::stable_sort(all, {}, &Relocation::offset);
  return all;
}

}  // namespace km
