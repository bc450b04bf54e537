#include "formats/elf.hpp"

#include <cxxabi.h>
#include <elf.h>

#include <cstring>
#include <map>
#include <memory>

#include "base/error.hpp"
#include "formats/version.hpp"

namespace km {
namespace {

class Reader {
 public:
  Reader(std::string_view bytes, std::string name) : bytes_(bytes), name_(std::move(name)) {
    const auto header = at<Elf64_Ehdr>(bytes_, 0);
    if (!bytes_.starts_with(ELFMAG) || header.e_ident[EI_CLASS] != ELFCLASS64 ||
        header.e_ident[EI_DATA] != ELFDATA2LSB) {
      fail();
    }
    for (uint64_t i = 0; i < header.e_shnum; ++i) {
      sections_.push_back(at<Elf64_Shdr>(bytes_, header.e_shoff + i * sizeof(Elf64_Shdr)));
    }
  }

  ElfLibrary read() const {
    ElfLibrary library;
    const Section symbols = section(SHT_DYNSYM);
    if (symbols.data.empty()) fail();
    const Section indexes = section(SHT_GNU_versym);
    const auto names = version_names();
    for (size_t i = 1; i < symbols.data.size() / sizeof(Elf64_Sym); ++i) {
      const auto raw = at<Elf64_Sym>(symbols.data, i * sizeof(Elf64_Sym));
      if (ELF64_ST_BIND(raw.st_info) == STB_LOCAL || raw.st_shndx == SHN_ABS) continue;
      const unsigned index = indexes.data.empty() ? 0 : at<Elf64_Half>(indexes.data, i * 2);
      const auto version = names.find(index & 0x7fff);
      (raw.st_shndx == SHN_UNDEF ? library.imports : library.exports)
          .push_back({.name = string(symbols, raw.st_name),
                      .version = version == names.end() ? "" : version->second,
                      .weak = ELF64_ST_BIND(raw.st_info) == STB_WEAK,
                      .hidden_version = (index & 0x8000) != 0,
                      .type = ELF64_ST_TYPE(unsigned{raw.st_info}),
                      .size = raw.st_size});
    }
    return library;
  }

 private:
  struct Section {
    std::string_view data;
    std::string_view strings;
  };

  [[noreturn]] void fail() const {
    throw Error(name_ + " is damaged, or is not a 64-bit ELF shared library");
  }

  std::string_view slice(std::string_view data, uint64_t offset, uint64_t size) const {
    if (offset > data.size() || size > data.size() - offset) fail();
    return data.substr(offset, size);
  }

  template <class T>
  T at(std::string_view data, uint64_t offset) const {
    T value;
    std::memcpy(&value, slice(data, offset, sizeof(T)).data(), sizeof(T));
    return value;
  }

  Section section(unsigned type) const {
    for (const Elf64_Shdr& header : sections_) {
      if (header.sh_type != type) continue;
      if (header.sh_link >= sections_.size()) fail();
      const Elf64_Shdr& link = sections_[header.sh_link];
      return {slice(bytes_, header.sh_offset, header.sh_size),
              slice(bytes_, link.sh_offset, link.sh_size)};
    }
    return {};
  }

  std::string string(const Section& section, uint64_t offset) const {
    const size_t end = section.strings.find('\0', offset);
    if (end == std::string_view::npos) fail();
    return std::string(section.strings.substr(offset, end - offset));
  }

  // Each chain moves forwards, so the bounds check ends it.
  std::map<unsigned, std::string> version_names() const {
    std::map<unsigned, std::string> names;
    const Section defined = section(SHT_GNU_verdef);
    for (uint64_t offset = 0; !defined.data.empty();) {
      const auto entry = at<Elf64_Verdef>(defined.data, offset);
      const auto aux = at<Elf64_Verdaux>(defined.data, offset + entry.vd_aux);
      if ((entry.vd_flags & VER_FLG_BASE) == 0) names[entry.vd_ndx] = string(defined, aux.vda_name);
      if (entry.vd_next == 0) break;
      offset += entry.vd_next;
    }
    const Section needed = section(SHT_GNU_verneed);
    for (uint64_t offset = 0; !needed.data.empty();) {
      const auto entry = at<Elf64_Verneed>(needed.data, offset);
      for (uint64_t next = offset + entry.vn_aux;;) {
        const auto aux = at<Elf64_Vernaux>(needed.data, next);
        names[aux.vna_other] = string(needed, aux.vna_name);
        if (aux.vna_next == 0) break;
        next += aux.vna_next;
      }
      if (entry.vn_next == 0) break;
      offset += entry.vn_next;
    }
    return names;
  }

  std::string_view bytes_;
  std::string name_;
  std::vector<Elf64_Shdr> sections_;
};

}  // namespace

ElfLibrary parse_elf(std::string_view bytes, const std::string& name) {
  return Reader(bytes, name).read();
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
