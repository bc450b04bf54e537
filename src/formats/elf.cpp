#include "formats/elf.hpp"

#include <cxxabi.h>
#include <elf.h>

#include <map>
#include <memory>

#include "formats/elf_file.hpp"
#include "formats/version.hpp"

namespace km {
namespace {

// Each chain moves forwards, so the bounds check ends it.
std::map<unsigned, std::string> version_names(const ElfFile& elf) {
  const ByteReader& read = elf.reader();
  std::map<unsigned, std::string> names;
  const ElfFile::Section* defined = elf.find_type(SHT_GNU_verdef);
  for (uint64_t offset = 0; defined != nullptr && !defined->data.empty();) {
    const auto entry = read.at<Elf64_Verdef>(defined->data, offset);
    const auto aux = read.at<Elf64_Verdaux>(defined->data, offset + entry.vd_aux);
    if ((entry.vd_flags & VER_FLG_BASE) == 0) {
      names[entry.vd_ndx] = read.string(elf.section(defined->link).data, aux.vda_name);
    }
    if (entry.vd_next == 0) break;
    offset += entry.vd_next;
  }
  const ElfFile::Section* needed = elf.find_type(SHT_GNU_verneed);
  for (uint64_t offset = 0; needed != nullptr && !needed->data.empty();) {
    const auto entry = read.at<Elf64_Verneed>(needed->data, offset);
    for (uint64_t next = offset + entry.vn_aux;;) {
      const auto aux = read.at<Elf64_Vernaux>(needed->data, next);
      names[aux.vna_other] = read.string(elf.section(needed->link).data, aux.vna_name);
      if (aux.vna_next == 0) break;
      next += aux.vna_next;
    }
    if (entry.vn_next == 0) break;
    offset += entry.vn_next;
  }
  return names;
}

}  // namespace

ElfLibrary parse_elf(std::string_view bytes, const std::string& name) {
  const ElfFile elf(bytes, name, "shared library");
  const ElfFile::Section* table = elf.find_type(SHT_DYNSYM);
  if (table == nullptr || table->data.empty()) elf.reader().fail();
  const ElfFile::Section* indexes = elf.find_type(SHT_GNU_versym);
  const auto names = version_names(elf);
  const std::vector<ElfFile::Symbol> symbols = elf.symbols(*table);
  ElfLibrary library;
  for (size_t i = 1; i < symbols.size(); ++i) {
    const ElfFile::Symbol& symbol = symbols[i];
    if (symbol.binding == STB_LOCAL || symbol.special == SHN_ABS) continue;
    const unsigned index =
        indexes == nullptr ? 0 : elf.reader().at<Elf64_Half>(indexes->data, i * 2);
    const auto version = names.find(index & 0x7fff);
    (symbol.section == 0 && symbol.special == SHN_UNDEF ? library.imports : library.exports)
        .push_back({.name = std::string(symbol.name),
                    .version = version == names.end() ? "" : version->second,
                    .weak = symbol.binding == STB_WEAK,
                    .hidden_version = (index & 0x8000) != 0,
                    .type = symbol.type,
                    .size = symbol.size});
  }
  return library;
}

ElfLibrary read_elf(const fs::path& path) {
  return parse_elf(MappedFile(path).bytes(), path.string());
}

std::string demangle(const std::string& symbol) {
  if (!symbol.starts_with("_Z")) return symbol;
  const std::unique_ptr<char, decltype(&std::free)> text(
      abi::__cxa_demangle(symbol.c_str(), nullptr, nullptr, nullptr), std::free);
  return text ? text.get() : symbol;
}

bool within_manylinux_2_28(std::string_view version) {
  static const std::map<std::string_view, std::string_view> ceilings{
      {"GLIBC", "2.28"}, {"GLIBCXX", "3.4.24"}, {"CXXABI", "1.3.11"}, {"GCC", "7.0.0"}};
  const size_t underscore = version.find('_');
  const auto ceiling = ceilings.find(version.substr(0, underscore));
  if (ceiling == ceilings.end()) return true;
  const auto number = Version::parse(version.substr(underscore + 1));
  if (!number) return is_one_of(version, {"CXXABI_TM_1", "CXXABI_FLOAT128"});
  return number <= Version::parse(ceiling->second);
}

}  // namespace km
