#include "verify/cubin_parts.hpp"

#include <elf.h>

#include "base/hash.hpp"
#include "objects/dwarf.hpp"
#include "objects/elf_file.hpp"
#include "verify/ptx_parts.hpp"

namespace km {
namespace {

using Section = ElfFile::Section;
using Symbol = ElfFile::Symbol;

constexpr unsigned kEntryFlag = 0x10;  // of a kernel's symbol
constexpr unsigned kCudaObject = 13;   // a variable's type, with -rdc
constexpr uint32_t kSymbolMask = 0xffffff;

// For sm_100 and later, most sections have a twin under this prefix.
constexpr std::string_view kTwin = ".nv.merc";

std::string_view role_of(const Section& section) {
  return section.name.substr(section.name.starts_with(kTwin) ? kTwin.size() : 0);
}

bool holds_constants(const Section& section) {
  return is_one_of(role_of(section), {".nv.constant3", ".nv.constant.user"});
}

bool holds_variables(const Section& section) {
  return holds_constants(section) || is_one_of(role_of(section), {".nv.global", ".nv.global.init"});
}

// How many of an attribute's leading words are symbols.
size_t symbols_in_attribute(uint8_t attribute, size_t words) {
  constexpr uint8_t kExterns = 0x0f;
  // Parameter bank, frame size, least and most stack, and registers.
  static const std::vector<uint8_t> kOfOneSymbol{0x0a, 0x11, 0x12, 0x23, 0x2f};
  if (attribute == kExterns) return words;
  return words > 0 && contains(kOfOneSymbol, attribute) ? 1 : 0;
}

class CubinReader {
 public:
  CubinReader(std::string_view bytes, const std::string& name, const std::set<std::string>& used)
      : elf_(bytes, name, "cubin"), read_(elf_.reader()), used_by_host_(used) {
    if (elf_.machine() != EM_CUDA) read_.fail();
    for (const Section& section : elf_.sections()) {
      if (elf_.is_symbol_table(section)) tables_[&section] = elf_.symbols(section);
    }
    for (const auto& [table, symbols] : tables_) {
      for (const Symbol& symbol : symbols) {
        if (symbol.type != STT_FUNC || symbol.section == 0) continue;
        if (!elf_.section(symbol.section).name.ends_with(symbol.name)) continue;
        const bool kernel = (symbol.other & kEntryFlag) != 0;
        if (functions_.emplace(symbol.name, kernel).second && kernel) ++cubin_.kernels;
      }
    }
    for (const Section& section : elf_.sections()) {
      if (!elf_.is_relocation_table(section)) continue;
      for (const auto& relocation : elf_.relocations(section)) {
        relocations_[&elf_.section(section.info)].emplace(
            relocation.offset,
            Reference{&symbol_at(section, relocation.symbol), relocation.type, relocation.addend});
      }
    }
  }

  Cubin read() {
    cubin_.parts.insert({"",
                         {"section", "ELF header",
                          fmt::format("{} {} {}", elf_.ident(), elf_.type(), elf_.flags())}});
    for (const auto& [table, symbols] : tables_) {
      for (const Symbol& symbol : symbols) add_symbol(*table, symbol);
    }
    for (const Section& section : elf_.sections()) add_section(section);
    return std::move(cubin_);
  }

 private:
  struct Reference {
    const Symbol* symbol;
    uint32_t type;
    int64_t addend;
  };
  using References = std::multimap<uint64_t, Reference>;

  const Symbol& symbol_at(const Section& user, uint64_t index) const {
    const auto table = tables_.find(&elf_.section(user.link));
    if (table == tables_.end() || index >= table->second.size()) read_.fail();
    return table->second[index];
  }

  std::string_view bytes_of(const Symbol& symbol) const {
    const std::string_view data = elf_.section(symbol.section).data;
    return data.empty() ? data : read_.slice(data, symbol.value, symbol.size);
  }

  std::string name_of(const Symbol& symbol) const {
    if (symbol.type == STT_SECTION) return without_module_id(elf_.section(symbol.section).name);
    if (is_numbered_literal(symbol.name)) return "literal " + sha256(bytes_of(symbol));
    // ptxas numbers each copy of a helper: `$__internal_3_$__cuda_sm20_div_s64`.
    if (symbol.name.starts_with("$__internal_")) {
      return without_module_id(fmt::format("{}{}", elf_.section(symbol.section).name,
                                           symbol.name.substr(symbol.name.rfind('$'))));
    }
    return without_module_id(symbol.name);
  }

  // The relocations of a range, counted from its start.
  std::string references(const Section& section, uint64_t start, uint64_t end) {
    const References& all = relocations_[&section];
    std::string text;
    for (auto it = all.lower_bound(start); it != all.end() && it->first < end; ++it) {
      text += fmt::format("\n{} {} {}{:+}", it->first - start, it->second.type,
                          name_of(*it->second.symbol), it->second.addend);
    }
    return text;
  }

  // A function's own sections end in its name.
  CodePart part_of(std::string_view name, std::string content) const {
    const auto function = functions_.find(name.substr(name.rfind('.') + 1));
    if (function == functions_.end()) return {"section", without_module_id(name), content};
    return {function->second ? "kernel" : "function", without_module_id(function->first), content};
  }

  void add(const Section& section, std::string content, std::string_view owner = {}) {
    cubin_.parts.insert(
        {without_module_id(section.name),
         part_of(functions_.contains(owner) ? owner : section.name, std::move(content))});
  }

  void add_symbol(const Section& table, const Symbol& symbol) {
    if (symbol.type == STT_SECTION || symbol.name.empty()) return;
    const Section& section = elf_.section(symbol.section);
    const std::string name = name_of(symbol);
    const std::string label = fmt::format("{} {}", table.name, name);
    std::string content = fmt::format("{} {} {} {} {}", symbol.type, symbol.binding, symbol.other,
                                      symbol.size, without_module_id(section.name));
    if (!holds_variables(section) || (symbol.type != STT_OBJECT && symbol.type != kCudaObject)) {
      content += fmt::format(" at {}", symbol.value);
      cubin_.parts.insert({label, symbol.section == 0 ? CodePart{"symbol", name, content}
                                                      : part_of(section.name, content)});
      return;
    }
    variables_[&section].push_back(&symbol);
    if (is_numbered_literal(symbol.name)) return;
    // Machine code reaches a constant by its bare offset, so it must not move.
    if (holds_constants(section)) content += fmt::format(" at {}", symbol.value);
    content += fmt::format(" {}{}", bytes_of(symbol),
                           references(section, symbol.value, symbol.value + symbol.size));
    cubin_.parts.insert({label,
                         {holds_constants(section) ? "constant" : "variable", name, content,
                          !used_by_host_.contains(name)}});
  }

  void add_section(const Section& section) {
    if (section.type == SHT_NULL || section.type == SHT_STRTAB ||
        section.type == SHT_SYMTAB_SHNDX || elf_.is_symbol_table(section) ||
        elf_.is_relocation_table(section)) {
      return;
    }
    const std::string_view role = role_of(section);
    if (holds_variables(section)) return add_gaps(section);
    if (is_one_of(role, {".nv.constant4", ".nv.constant.pic"})) return add_addresses(section);
    if (starts_with_any(role, {".text.", ".nv.capmerc.text."})) return add_code(section);
    if (role.starts_with(".nv.info")) return add_attributes(section);
    if (is_one_of(role, {".nv.callgraph", ".nv.prototype"})) return add_calls(section);
    if (role == ".debug_frame") return add_frames(section);
    if (role == ".debug_line" || has(role, "nv_debug_line_sass")) return add_lines(section);
    if (has(role, "nv_debug_ptx_txt")) return add_ptx(section);
    if (role == ".note.nv.tkinfo") return add_tool_note(section);
    // Line tables spell out the names that they use.
    if (role == ".debug_str" || describes_source(role)) return;
    add(section, fmt::format("{} {} {}", traits(section), section.size, section.data));
  }

  std::string traits(const Section& section) {
    std::string info = std::to_string(section.info);
    if ((section.flags & SHF_INFO_LINK) != 0) info = elf_.section(section.info).name;
    if (has(section.name, ".text.")) {
      info = fmt::format("{} {}", section.info >> 24,
                         symbol_at(section, section.info & kSymbolMask).name);
    }
    return without_module_id(
               fmt::format("{} {} {} {}", section.type, section.flags, section.alignment, info)) +
           references(section, 0, UINT64_MAX);
  }

  // ptxas's version and options. With -G, also the names of its files, which are ours to choose.
  void add_tool_note(const Section& section) {
    const size_t start = section.data.find("ptxas");
    if (start == std::string_view::npos) return add(section, std::string(section.data));
    Strings words = split(section.data.substr(start), {" \0", 2});
    std::erase_if(
        words, [](const auto& word) { return word.ends_with(".ptx") || word.ends_with(".cubin"); });
    add(section, join(words, " "));
  }

  // Whatever no variable covers should be padding.
  void add_gaps(const Section& section) {
    std::string rest(section.data);
    for (const Symbol* variable : variables_[&section]) {
      if (!rest.empty()) rest.replace(variable->value, variable->size, variable->size, '\0');
    }
    if (rest.find_first_not_of('\0') != std::string::npos) add(section, rest);
  }

  void add_addresses(const Section& section) {
    if (section.data.find_first_not_of('\0') != std::string::npos) {
      add(section, std::string(section.data));
    }
    if (section.name.starts_with(kTwin)) return;
    for (const auto& [offset, reference] : relocations_[&section]) {
      cubin_.addresses[offset] = references(section, offset, offset + 1);
    }
  }

  void add_code(const Section& section) {
    add(section, traits(section));
    std::string code(section.data);
    // A twin starts with the index of the section that it describes.
    if (!section.name.starts_with(".text.")) {
      add(section, without_module_id(elf_.section(read_.at<uint32_t>(code, 0)).name));
      code.erase(0, sizeof(uint32_t));
    }
    cubin_.code.insert({without_module_id(section.name), part_of(section.name, std::move(code))});
  }

  // Each is a format, a kind, and two bytes that hold its value or, in format 4, that value's size.
  void add_attributes(const Section& section) {
    const bool of_module = role_of(section) == ".nv.info";
    std::string all;
    for (size_t at = 0; at < section.data.size();) {
      std::string text(read_.slice(section.data, at, 4));
      const size_t size = text[0] == 4 ? read_.at<uint16_t>(text, 2) : 0;
      const std::string_view value = read_.slice(section.data, at + 4, size);
      const size_t count = symbols_in_attribute(text[1], size / 4);
      std::string_view owner;
      for (size_t i = 0; i < count; ++i) {
        const Symbol& symbol = symbol_at(section, read_.at<uint32_t>(value, i * 4));
        text += name_of(symbol) + " ";
        owner = symbol.name;
      }
      text += value.substr(count * 4);
      if (of_module) add(section, text, owner);
      all += text;
      at += 4 + size;
    }
    if (!of_module) add(section, traits(section) + all);
  }

  // Pairs, in lists that each start with (0, -n). The second of a pair is a symbol in lists 1 and
  // 4, and otherwise the offset of a signature in the string table.
  void add_calls(const Section& section) {
    int32_t list = 0;
    for (size_t at = 0; at < section.data.size(); at += 8) {
      const Symbol& first = symbol_at(section, read_.at<uint32_t>(section.data, at));
      const auto second = read_.at<int32_t>(section.data, at + 4);
      if (second < 0) {
        list = second;
        continue;
      }
      const std::string_view strings = elf_.section(elf_.section(section.link).link).data;
      add(section,
          fmt::format("{} {} {}", list, name_of(first),
                      list == -1 || list == -4 ? name_of(symbol_at(section, second))
                                               : std::string(read_.string(strings, second))),
          first.name);
    }
  }

  std::string_view function_at(const Section& section, uint64_t offset) {
    const auto found = relocations_[&section].find(offset);
    return found == relocations_[&section].end() ? "" : found->second.symbol->name;
  }

  void add_frames(const Section& section) {
    std::map<uint64_t, std::string> by_start;
    for (const FrameEntry& entry : parse_frames(section.data, FrameTable::debug_frame, read_)) {
      std::string& text = by_start[entry.start];
      text = fmt::format("{}{}", section.data.substr(entry.body, entry.end - entry.body),
                         references(section, entry.body, entry.end));
      if (!entry.common) continue;
      add(section, by_start[*entry.common] + text, function_at(section, entry.body));
    }
  }

  // The text that `nv_debug_line_sass` counts its lines in.
  std::string ptx_text() const {
    for (const Section& section : elf_.sections()) {
      if (has(section.name, "nv_debug_ptx_txt")) return replace_all(section.data, {"\0", 1}, "\n");
    }
    return {};
  }

  void add_lines(const Section& section) {
    const bool of_ptx = role_of(section) != ".debug_line";
    const std::string ptx = of_ptx ? without_digits(without_module_id(ptx_text())) : "";
    std::vector<std::string_view> ptx_lines{""};
    append(ptx_lines, lines(ptx));
    const Section* names = elf_.find(".debug_str");
    for (const LineSequence& sequence : parse_lines(section.data, read_)) {
      std::string text = references(section, sequence.address_at, sequence.address_at + 1);
      for (const LineRow& row : sequence.rows) {
        // --plain names other folders. With -rdc, their checksum is in the name of the PTX too.
        const std::string file = of_ptx ? "" : fs::path(row.file).filename();
        text += fmt::format("\n{} {} {} {} ", row.address, file, row.column, row.inlined_at);
        const auto line = static_cast<uint64_t>(row.line);
        text += of_ptx && line < ptx_lines.size() ? std::string(ptx_lines[line])
                                                  : std::to_string(row.line);
        if (row.inlined_at != 0 && names != nullptr) {
          text += read_.string(names->data, row.function_name);
        }
      }
      add(section, without_module_id(text), function_at(section, sequence.address_at));
    }
  }

  void add_ptx(const Section& section) {
    if (section.name.starts_with(kTwin)) return;
    for (auto& [label, part] : ptx_parts(ptx_text(), used_by_host_)) {
      cubin_.parts.insert({"PTX " + label, std::move(part)});
    }
  }

  const ElfFile elf_;
  const ByteReader& read_;
  const std::set<std::string>& used_by_host_;
  std::map<const Section*, std::vector<Symbol>> tables_;
  std::map<const Section*, References> relocations_;
  std::map<const Section*, std::vector<const Symbol*>> variables_;
  std::map<std::string_view, bool> functions_;  // those with a section; true for a kernel
  Cubin cubin_;
};

}  // namespace

Cubin read_cubin(std::string_view bytes, const std::string& name,
                 const std::set<std::string>& used_by_host) {
  return CubinReader(bytes, name, used_by_host).read();
}

}  // namespace km
