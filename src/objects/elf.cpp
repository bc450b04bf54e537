#include "objects/elf.hpp"

#include <cxxabi.h>
#include <elf.h>

#include <bit>
#include <map>
#include <memory>

#include "objects/bytes.hpp"

namespace km {
namespace {

// libtorch_cpu.so has 60,000 symbols, and 6 MB of names. Names can overlap, so a small file could
// otherwise ask for any amount of memory.
constexpr uint64_t kMostSymbols = 1'000'000;
constexpr uint64_t kMostText = uint64_t{128} << 20;
constexpr uint64_t kMostEntries = 200'000;  // imports, versions and needed libraries
constexpr uint64_t kMostConstructors = 10'000;
constexpr uint64_t kLargestPage = 64 << 10;
constexpr uint32_t kIsaNeeded = 0xc0008002;
constexpr uint32_t kPropertySegment = 0x6474e553;  // PT_GNU_PROPERTY, which glibc 2.28 lacks

// Whether a function starts as `set_fast_math` of GCC's crtfastmath.o does.
bool is_fast_math_startup(std::string_view code, unsigned machine) {
  using namespace std::string_view_literals;
  const bool arm = machine == EM_AARCH64;
  // `bti c` and `endbr64`.
  if (code.starts_with(arm ? "\x5f\x24\x03\xd5"sv : "\xf3\x0f\x1e\xfa"sv)) code.remove_prefix(4);
  if (arm) {
    // mov w0 or x0, #FZ; msr fpcr, x0
    return code.starts_with("\x00\x20\xa0\x52\x00\x44\x1b\xd5"sv) ||
           code.starts_with("\x00\x20\xa0\xd2\x00\x44\x1b\xd5"sv);
  }
  // stmxcsr; or $(FTZ | DAZ); ldmxcsr
  return code.starts_with("\x0f\xae\x5c\x24\xfc\x81\x4c\x24\xfc\x40\x80\x00\x00\x0f\xae\x54"sv);
}

class DynamicReader {
 public:
  DynamicReader(std::string_view bytes, const std::string& name, const Sink& on_export)
      : bytes_(bytes),
        name_(name),
        on_export_(on_export),
        read_(name + " is damaged, or is not a 64-bit ELF shared library") {}

  ElfLibrary read() {
    const auto header = read_.at<Elf64_Ehdr>(bytes_, 0);
    if (!bytes_.starts_with(ELFMAG) || header.e_ident[EI_CLASS] != ELFCLASS64 ||
        header.e_ident[EI_DATA] != ELFDATA2LSB || header.e_phentsize != sizeof(Elf64_Phdr) ||
        (header.e_type != ET_DYN && header.e_type != ET_EXEC)) {
      read_.fail();
    }
    library_.machine = header.e_machine;
    library_.program = header.e_type == ET_EXEC;
    const std::string_view dynamic = read_segments(header);
    if (loads_.empty() || (dynamic.empty() && !library_.program)) read_.fail();
    if (dynamic.empty()) return std::move(library_);
    read_dynamic(dynamic);
    read_versions();
    read_symbols();
    read_constructors();
    return std::move(library_);
  }

 private:
  // Returns the dynamic table.
  std::string_view read_segments(const Elf64_Ehdr& header) {
    const std::string_view table =
        read_.slice(bytes_, header.e_phoff, header.e_phnum * sizeof(Elf64_Phdr));
    std::string_view dynamic;
    std::string_view properties;
    // Without a word on the stack, x86 assumes the worst.
    library_.executable_stack = header.e_machine == EM_X86_64;
    library_.page_size = kLargestPage;
    for (size_t at = 0; at < table.size(); at += sizeof(Elf64_Phdr)) {
      const auto segment = read_.at<Elf64_Phdr>(table, at);
      const auto data = [&] { return read_.slice(bytes_, segment.p_offset, segment.p_filesz); };
      if (segment.p_type == PT_LOAD) {
        loads_.emplace_back(segment.p_vaddr, data());
        while (library_.page_size > 1 &&
               (segment.p_align < library_.page_size ||
                (segment.p_vaddr - segment.p_offset) % library_.page_size != 0)) {
          library_.page_size /= 2;
        }
      }
      if (segment.p_type == PT_DYNAMIC) dynamic = data();
      if (segment.p_type == PT_INTERP) library_.program = true;
      if (segment.p_type == PT_GNU_STACK) library_.executable_stack = (segment.p_flags & PF_X) != 0;
      if (segment.p_type == kPropertySegment) properties = data();
    }
    if (header.e_machine == EM_X86_64) read_properties(properties);
    return dynamic;
  }

  // One note: a 16-byte head, then (type, size, data) padded to eight bytes.
  void read_properties(std::string_view note) {
    note = note.substr(0, kMostEntries);
    for (uint64_t at = 16; at + 12 <= note.size();) {
      if (read_.at<uint32_t>(note, at) == kIsaNeeded) {
        const int level = static_cast<int>(std::bit_width(read_.at<uint32_t>(note, at + 8) & 15));
        library_.x86_level = level > 1 ? level : 0;
      }
      at += 8 + (uint64_t{read_.at<uint32_t>(note, at + 4)} + 7) / 8 * 8;
    }
  }

  void read_dynamic(std::string_view table) {
    std::vector<uint64_t> needed;
    for (size_t at = 0; at + sizeof(Elf64_Dyn) <= table.size(); at += sizeof(Elf64_Dyn)) {
      const auto entry = read_.at<Elf64_Dyn>(table, at);
      if (entry.d_tag == DT_NULL) break;
      count_entry();
      if (entry.d_tag == DT_NEEDED) needed.push_back(entry.d_un.d_val);
      tags_[entry.d_tag] = entry.d_un.d_val;
    }
    strings_ = read_.slice(table_at(DT_STRTAB), 0, tags_[DT_STRSZ]);
    for (const uint64_t offset : needed) library_.needed.push_back(text(offset));
    if (tags_.contains(DT_SONAME)) library_.soname = text(tags_[DT_SONAME]);
    library_.inherited_path = tags_.contains(DT_RPATH) && !tags_.contains(DT_RUNPATH);
    const auto path = tags_.find(library_.inherited_path ? DT_RPATH : DT_RUNPATH);
    if (path == tags_.end()) return;
    const std::string entries = text(path->second);
    if (std::ranges::count(entries, ':') > std::ptrdiff_t{kMostEntries}) read_.fail();
    library_.search_path = split(entries, ":");
  }

  // Each chain moves forwards, so the bounds check ends it.
  void read_versions() {
    const std::string_view defined = table_at(DT_VERDEF);
    for (uint64_t offset = 0; !defined.empty();) {
      count_entry();
      const auto entry = read_.at<Elf64_Verdef>(defined, offset);
      const auto aux = read_.at<Elf64_Verdaux>(defined, offset + entry.vd_aux);
      if ((entry.vd_flags & VER_FLG_BASE) == 0)
        library_.version_definitions.push_back(versions_[entry.vd_ndx] = text(aux.vda_name));
      if (entry.vd_next == 0) break;
      offset += entry.vd_next;
    }
    const std::string_view needed = table_at(DT_VERNEED);
    for (uint64_t offset = 0; !needed.empty();) {
      const auto entry = read_.at<Elf64_Verneed>(needed, offset);
      for (uint64_t next = offset + entry.vn_aux;;) {
        count_entry();
        const auto aux = read_.at<Elf64_Vernaux>(needed, next);
        const std::string& version = versions_[aux.vna_other & 0x7fff] = text(aux.vna_name);
        if ((aux.vna_flags & VER_FLG_WEAK) == 0)
          library_.version_needs.push_back({text(entry.vn_file), version});
        if (aux.vna_next == 0) break;
        next += aux.vna_next;
      }
      if (entry.vn_next == 0) break;
      offset += entry.vn_next;
    }
  }

  // No table gives the number of symbols. The hash table covers those that are defined, which come
  // last; if there are none, the relocations name the rest.
  uint64_t symbol_count() {
    if (const auto hash = table_at(DT_HASH); !hash.empty()) return read_.at<uint32_t>(hash, 4);
    const std::string_view hash = table_at(DT_GNU_HASH);
    if (hash.empty()) return relocated_symbols();
    const uint64_t buckets = read_.at<uint32_t>(hash, 0);
    const uint64_t first = read_.at<uint32_t>(hash, 4);
    const uint64_t start = 16 + uint64_t{read_.at<uint32_t>(hash, 8)} * 8;
    if (buckets > kMostSymbols * 4) too_large();
    uint64_t last = 0;
    for (uint64_t i = 0; i < buckets; ++i)
      last = std::max<uint64_t>(last, read_.at<uint32_t>(hash, start + i * 4));
    if (last == 0) return std::max(first, relocated_symbols());
    if (last < first) read_.fail();
    while (last <= kMostSymbols &&
           (read_.at<uint32_t>(hash, start + (buckets + last - first) * 4) & 1) == 0)
      ++last;
    return last + 1;
  }

  uint64_t relocated_symbols() {
    uint64_t count = 0;
    for (const auto& [address, size] : {std::pair{DT_RELA, DT_RELASZ}, {DT_JMPREL, DT_PLTRELSZ}}) {
      const std::string_view table = read_.slice(table_at(address), 0, tags_[size]);
      for (size_t at = 0; at + sizeof(Elf64_Rela) <= table.size(); at += sizeof(Elf64_Rela))
        count = std::max(count, ELF64_R_SYM(read_.at<Elf64_Rela>(table, at).r_info) + 1);
    }
    return count;
  }

  void read_symbols() {
    const uint64_t count = symbol_count();
    if (count > kMostSymbols) too_large();
    const std::string_view table = table_at(DT_SYMTAB);
    const std::string_view indexes = table_at(DT_VERSYM);
    for (uint64_t i = 1; i < count; ++i) {
      const auto symbol = read_.at<Elf64_Sym>(table, i * sizeof(Elf64_Sym));
      const unsigned binding = ELF64_ST_BIND(symbol.st_info);
      if (binding == STB_LOCAL || symbol.st_shndx == SHN_ABS) continue;
      if (on_export_ && symbol.st_shndx != SHN_UNDEF) {
        on_export_(counted(read_.string(strings_, symbol.st_name)));
        continue;
      }
      if (symbol.st_shndx == SHN_UNDEF) count_entry();
      const unsigned index = indexes.empty() ? 0 : read_.at<Elf64_Half>(indexes, i * 2);
      const auto version = versions_.find(index & 0x7fff);
      (symbol.st_shndx == SHN_UNDEF ? library_.imports : library_.exports)
          .push_back(
              {.name = text(symbol.st_name),
               .version = std::string(version == versions_.end() ? "" : counted(version->second)),
               .weak = binding == STB_WEAK,
               .hidden_version = (index & 0x8000) != 0,
               .type = static_cast<unsigned>(ELF64_ST_TYPE(symbol.st_info)),
               .size = symbol.st_size});
    }
  }

  // A constructor's address is in its slot, or with some linkers only in the slot's relocation.
  void read_constructors() {
    if (!tags_.contains(DT_INIT_ARRAY)) return;
    const uint64_t start = tags_[DT_INIT_ARRAY];
    const std::string_view slots = bytes_at(start).substr(0, tags_[DT_INIT_ARRAYSZ]);
    const auto look_at = [&](uint64_t address) {
      library_.fast_math_startup |= is_fast_math_startup(bytes_at(address), library_.machine);
    };
    bool unfilled = false;
    for (size_t at = 0; at + 8 <= std::min<size_t>(slots.size(), kMostConstructors * 8); at += 8) {
      look_at(read_.at<uint64_t>(slots, at));
      unfilled |= read_.at<uint64_t>(slots, at) == 0;
    }
    const std::string_view table = unfilled ? table_at(DT_RELA).substr(0, tags_[DT_RELASZ]) : "";
    for (size_t at = 0, seen = 0; at + sizeof(Elf64_Rela) <= table.size();
         at += sizeof(Elf64_Rela)) {
      const auto entry = read_.at<Elf64_Rela>(table, at);
      if (entry.r_offset - start >= slots.size()) continue;
      look_at(entry.r_addend);
      if (++seen >= std::min<size_t>(slots.size() / 8, kMostConstructors)) break;
    }
  }

  // To the end of its segment. Empty for an address that the file has no bytes for.
  std::string_view bytes_at(uint64_t wanted) const {
    for (const auto& [address, data] : loads_) {
      if (wanted >= address && wanted - address < data.size()) return data.substr(wanted - address);
    }
    return {};
  }

  // From the address that a dynamic tag gives to the end of its segment. Empty without that tag.
  std::string_view table_at(int64_t tag) const {
    const auto found = tags_.find(tag);
    if (found == tags_.end()) return {};
    if (const std::string_view table = bytes_at(found->second); !table.empty()) return table;
    // A linker may place an empty table of relocations anywhere.
    if (tag != DT_RELA && tag != DT_JMPREL) read_.fail();
    return {};
  }

  std::string text(uint64_t offset) { return std::string(counted(read_.string(strings_, offset))); }

  std::string_view counted(std::string_view text) {
    if ((text_size_ += text.size()) > kMostText) too_large();
    return text;
  }

  void count_entry() {
    if (++entries_ > kMostEntries) read_.fail();
  }

  [[noreturn]] void too_large() const {
    throw Error(fmt::format("{} has over {} dynamic symbols, or over {} of their names", name_,
                            kMostSymbols, format_size(kMostText)));
  }

  std::string_view bytes_;
  const std::string& name_;
  const Sink& on_export_;
  ByteReader read_;
  ElfLibrary library_;
  std::vector<std::pair<uint64_t, std::string_view>> loads_;  // by address
  std::map<int64_t, uint64_t> tags_;
  std::map<unsigned, std::string> versions_;
  std::string_view strings_;
  uint64_t text_size_ = 0;
  uint64_t entries_ = 0;
};

}  // namespace

ElfLibrary parse_elf(std::string_view bytes, const std::string& name, const Sink& on_export) {
  return DynamicReader(bytes, name, on_export).read();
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

bool is_cpu_elf(std::string_view start) {
  if (start.size() < kElfStart || !start.starts_with(ELFMAG)) return false;
  const auto machine = static_cast<unsigned char>(start[offsetof(Elf64_Ehdr, e_machine)]);
  return machine != EM_CUDA && machine != EM_AMDGPU;
}

}  // namespace km
