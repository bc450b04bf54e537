#include "verify/host_atoms.hpp"

#include <elf.h>

#include <map>

#include "objects/dwarf.hpp"
#include "objects/fatbin.hpp"

namespace km {
namespace {

using Section = ElfFile::Section;
using Symbol = ElfFile::Symbol;
using Relocation = ElfFile::Relocation;

// Labels and aarch64's `$x` and `$d` name nothing.
bool names_something(const Symbol& symbol) {
  return symbol.type != STT_SECTION && symbol.type != STT_FILE &&
         (symbol.type != STT_NOTYPE || symbol.binding != STB_LOCAL);
}

std::string_view without_padding(std::string_view bytes) {
  return bytes.substr(0, bytes.find_last_not_of('\0') + 1);
}

class Cutter {
 public:
  explicit Cutter(const ElfFile& elf)
      : elf_(elf), read_(elf.reader()), places_(elf.sections().size()) {
    const Section* table = elf.find_type(SHT_SYMTAB);
    if (elf.type() != ET_REL) read_.fail();
    if (table != nullptr) symbols_ = elf.symbols(*table);
    for (const Symbol& symbol : symbols_) {
      if (names_something(symbol)) places_[symbol.section].symbols.push_back(symbol);
    }
    for (const Section& section : elf.sections()) {
      if (!elf.is_relocation_table(section) || !is_loaded(elf.section(section.info))) continue;
      if (&elf.section(section.link) != table) read_.fail();
      append(places_[section.info].relocations, elf.relocations(section));
    }
  }

  std::vector<HostAtom> cut() {
    for (size_t i = 1; i < places_.size(); ++i) {
      for (const Relocation& relocation : places_[i].relocations) {
        const uint32_t target = symbols_[relocation.symbol].section;
        if (is_pool(target)) places_[target].atoms[pool_offset(i, relocation)];
      }
    }
    for (size_t i = 1; i < places_.size(); ++i) add_atoms(i);
    for (const Symbol& symbol : places_[0].symbols) {
      if (symbol.special != SHN_UNDEF) atoms_.push_back({.symbols = {symbol}});
    }
    for (size_t i = 1; i < places_.size(); ++i) add_references(i);
    for (const auto& [frame, common] : frames_) attach_frame(frame, common);
    return std::move(atoms_);
  }

 private:
  struct Place {
    std::vector<Symbol> symbols;
    std::vector<Relocation> relocations;
    std::map<uint64_t, size_t> atoms;  // by where they start
  };

  static bool is_loaded(const Section& section) { return (section.flags & SHF_ALLOC) != 0; }

  bool holds_literals(size_t index) const {
    const Section& section = elf_.section(index);
    return (section.flags & SHF_MERGE) != 0 && section.entry_size != 0 &&
           places_[index].symbols.empty();
  }

  bool is_pool(size_t index) const {
    return places_[index].symbols.empty() &&
           is_one_of(elf_.section(index).name,
                     {".rodata", ".data.rel.ro", ".data.rel.ro.local", ".data.rel",
                      ".data.rel.local", ".gcc_except_table"});
  }

  uint64_t pool_offset(size_t from, const Relocation& relocation) const {
    // x86-64 code counts from the end of the instruction.
    const bool biased = elf_.machine() == EM_X86_64 && relocation.type == R_X86_64_PC32 &&
                        (elf_.section(from).flags & SHF_EXECINSTR) != 0;
    const Symbol& symbol = symbols_[relocation.symbol];
    const auto offset = static_cast<int64_t>(symbol.value + relocation.addend + (biased ? 4 : 0));
    return std::min<uint64_t>(std::max<int64_t>(offset, 0), elf_.section(symbol.section).size);
  }

  size_t add_atom(size_t index, uint64_t start, std::string traits, std::string_view bytes) {
    const Section& section = elf_.section(index);
    atoms_.push_back({section.name, std::move(traits), bytes, (section.flags & SHF_EXECINSTR) != 0,
                      places_[index].symbols});
    return places_[index].atoms[start] = atoms_.size() - 1;
  }

  void add_atoms(size_t index) {
    const Section& section = elf_.section(index);
    Place& place = places_[index];
    if (!is_loaded(section) || holds_literals(index)) return;
    if (section.name == ".eh_frame") return add_frames(index);
    const std::string traits = fmt::format("{} {}", section.type, section.flags);
    if (is_pool(index)) {
      if (section.size != 0) place.atoms[0];
      for (auto it = place.atoms.begin(); it != place.atoms.end(); ++it) {
        const uint64_t end =
            std::next(it) == place.atoms.end() ? section.size : std::next(it)->first;
        add_atom(index, it->first, traits,
                 without_padding(read_.slice(section.data, it->first, end - it->first)));
      }
    } else if (is_fatbin_section(section.name) || section.name == "__nv_module_id") {
      add_atom(index, 0, traits, {});
    } else if (section.size != 0 || !place.symbols.empty()) {
      const uint64_t zeros = section.size - section.data.size();
      add_atom(index, 0, fmt::format("{} {} {}", traits, section.alignment, zeros), section.data);
    }
  }

  void add_frames(size_t index) {
    const std::string_view data = elf_.section(index).data;
    std::map<uint64_t, size_t> by_start;
    for (const FrameEntry& entry : parse_frames(data, FrameTable::eh_frame, read_)) {
      const size_t atom = by_start[entry.start] = add_atom(
          index, entry.body, "", without_padding(data.substr(entry.body, entry.end - entry.body)));
      if (!entry.common) continue;
      if (!by_start.contains(*entry.common)) read_.fail();
      frames_.emplace_back(atom, by_start[*entry.common]);
    }
  }

  // A frame's first reference is to its function.
  void attach_frame(size_t frame, size_t common) {
    std::vector<HostReference>& references = atoms_[frame].references;
    const size_t function = references.empty() ? frame : references[0].atom.value_or(frame);
    references.push_back({.atom = common});
    if (function != frame) atoms_[function].references.push_back({.atom = frame});
  }

  std::string literal_at(const Section& section, uint64_t offset) const {
    const uint64_t width = section.entry_size;
    if ((section.flags & SHF_STRINGS) == 0) {
      return std::string(read_.slice(section.data, offset, width - offset % width));
    }
    uint64_t end = offset;
    while (!without_padding(read_.slice(section.data, end, width)).empty()) end += width;
    return std::string(section.data.substr(offset, end - offset));
  }

  HostReference resolve(size_t from, const Relocation& relocation) const {
    const Symbol& symbol = symbols_[relocation.symbol];
    HostReference reference{.type = relocation.type, .addend = relocation.addend};
    const auto& atoms = places_[symbol.section].atoms;
    if (holds_literals(symbol.section)) {
      const uint64_t offset = symbol.type == STT_SECTION ? std::exchange(reference.addend, 0) : 0;
      reference.literal = literal_at(elf_.section(symbol.section), symbol.value + offset);
      return reference;
    }
    if (symbol.binding != STB_LOCAL || atoms.empty()) {
      reference.symbol = symbol.name;
      if (symbol.section == 0 && symbol.binding == STB_WEAK) reference.symbol += " (weak)";
      if (!atoms.empty()) reference.atom = atoms.begin()->second;
      return reference;
    }
    const auto found =
        is_pool(symbol.section) ? atoms.find(pool_offset(from, relocation)) : atoms.begin();
    reference.atom = found->second;
    reference.addend = static_cast<int64_t>(symbol.value + relocation.addend - found->first);
    return reference;
  }

  void add_references(size_t index) {
    const Place& place = places_[index];
    for (const Relocation& relocation : place.relocations) {
      auto owner = place.atoms.upper_bound(relocation.offset);
      if (owner == place.atoms.begin()) read_.fail();
      --owner;
      HostReference reference = resolve(index, relocation);
      reference.offset = relocation.offset - owner->first;
      atoms_[owner->second].references.push_back(std::move(reference));
    }
  }

  const ElfFile& elf_;
  const ByteReader& read_;
  std::vector<Symbol> symbols_;
  std::vector<Place> places_;  // for each section
  std::vector<HostAtom> atoms_;
  std::vector<std::pair<size_t, size_t>> frames_;  // each with the entry that it extends
};

}  // namespace

std::vector<HostAtom> host_atoms(const ElfFile& object) { return Cutter(object).cut(); }

}  // namespace km
