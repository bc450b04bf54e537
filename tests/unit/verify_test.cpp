#include <elf.h>

#include "base/compress.hpp"
#include "objects/dwarf.hpp"
#include "objects/fatbin.hpp"
#include "support.hpp"
#include "verify/compare_objects.hpp"
#include "verify/machine_code.hpp"
#include "verify/ptx_parts.hpp"

namespace km {
namespace {

using namespace std::string_literals;

template <class... T>
std::string bytes_of(const T&... values) {
  return (std::string(reinterpret_cast<const char*>(&values), sizeof(values)) + ...);
}

std::string fatbin_entry(uint16_t kind, uint32_t arch, uint64_t flags, const std::string& stored,
                         uint64_t size = 0) {
  std::string body = stored;
  body.resize((body.size() + 7) / 8 * 8);
  return bytes_of(kind, uint16_t{0x101}, uint32_t{64}, uint64_t{body.size()},
                  static_cast<uint32_t>(stored.size()), uint64_t{0}, arch, uint64_t{0}, flags,
                  uint64_t{0}, size) +
         body;
}

std::string fatbin(const std::string& entries) {
  return bytes_of(uint32_t{0xba55ed50}, uint16_t{1}, uint16_t{16}, uint64_t{entries.size()}) +
         entries;
}

// An x86-64 object with a section for each function. A call names a function by its index.
struct Function {
  std::string name;
  std::string code;
  std::optional<size_t> calls;
  bool local = false;
};

std::string object(const std::vector<Function>& functions, const std::string& device_code = {}) {
  std::string body(sizeof(Elf64_Ehdr), '\0');
  std::string names(1, '\0');
  const auto name = [&](const std::string& text) {
    names += text + '\0';
    return static_cast<uint32_t>(names.size() - text.size() - 1);
  };
  std::vector<Elf64_Shdr> headers(3);
  const auto section = [&](const std::string& title, Elf64_Shdr header, const std::string& data) {
    header.sh_name = name(title);
    header.sh_offset = body.size();
    header.sh_size = data.size();
    body += data;
    return header;
  };
  std::string symbols(sizeof(Elf64_Sym), '\0');
  for (const Function& function : functions) {
    const auto index = static_cast<uint16_t>(headers.size());
    headers.push_back(section(".text." + function.name,
                              {.sh_type = SHT_PROGBITS, .sh_flags = SHF_ALLOC | SHF_EXECINSTR},
                              function.code));
    const uint8_t info = ELF64_ST_INFO(function.local ? STB_LOCAL : STB_GLOBAL, STT_FUNC);
    symbols += bytes_of(Elf64_Sym{name(function.name), info, 0, index, 0, function.code.size()});
    if (!function.calls) continue;
    headers.push_back(
        section(".rela", {.sh_type = SHT_RELA, .sh_link = 2, .sh_info = index},
                bytes_of(Elf64_Rela{0, ELF64_R_INFO(*function.calls + 1, R_X86_64_PLT32), -4})));
  }
  headers.push_back(
      section(".nv_fatbin", {.sh_type = SHT_PROGBITS, .sh_flags = SHF_ALLOC}, device_code));
  headers[2] = section(".symtab", {.sh_type = SHT_SYMTAB, .sh_link = 1}, symbols);
  headers[1] = section(".strtab", {.sh_type = SHT_STRTAB}, names + ".strtab\0"s);
  const Elf64_Ehdr header{.e_ident = {0x7f, 'E', 'L', 'F', ELFCLASS64, ELFDATA2LSB},
                          .e_type = ET_REL,
                          .e_machine = EM_X86_64,
                          .e_shoff = body.size(),
                          .e_shnum = static_cast<uint16_t>(headers.size()),
                          .e_shstrndx = 1};
  for (const Elf64_Shdr& entry : headers) body += bytes_of(entry);
  return body.replace(0, sizeof(header), bytes_of(header));
}

Strings differences(const std::string& built, const std::string& reference,
                    const CompareOptions& options = {}) {
  Strings all;
  for (const auto& [where, what] : compare_objects(built, reference, options).differences) {
    all.push_back(fmt::format("{}: {}", where, what));
  }
  return all;
}

TEST(ElfFile, ReadsSymbolsAndRelocations) {
  const std::string bytes = object({{"f", "call", 1}, {"g", "ret"}});
  const ElfFile elf(bytes, "a.o");
  const auto symbols = elf.symbols(*elf.find_type(SHT_SYMTAB));
  const auto relocations = elf.relocations(*elf.find(".rela"));
  ASSERT_EQ(relocations.size(), 1);
  EXPECT_EQ(relocations[0].addend, -4);
  EXPECT_EQ(symbols[relocations[0].symbol].name, "g");
  EXPECT_EQ(elf.section(symbols[relocations[0].symbol].section).data, "ret");
  EXPECT_THAT(error_of([&] { return ElfFile(bytes.substr(0, bytes.size() - 1), "a.o").type(); }),
              HasSubstr("a.o is damaged"));
}

using Fatbin = WithFolder;

TEST_F(Fatbin, ReadsArchsAndUnpacks) {
  write_file(dir / "text", "some ptx\0"s);
  std::string zstd;
  compress_file(dir / "text", [&](std::string_view piece) { zstd += piece; });
  const std::string lz4 =
      "\x50"
      "cubin";
  const std::string bytes =
      fatbin(fatbin_entry(2, 90, 0x100000, "12345678") + fatbin_entry(1, 100, 0x208000, zstd, 9)) +
      std::string(8, '\0') + fatbin(fatbin_entry(2, 75, 0x2000, lz4, 5));
  Strings found;
  for (const FatbinEntry& entry : parse_fatbin(bytes, "x")) {
    append(found, {entry.name(), entry.payload()});
  }
  EXPECT_THAT(found,
              ElementsAre("sm_90a", "12345678", "compute_100f", "some ptx", "sm_75", "cubin"));

  EXPECT_THAT(error_of([&] { parse_fatbin(bytes.substr(0, 100), "x"); }),
              HasSubstr("x is damaged"));
  for (const std::string& entry :
       {fatbin_entry(1, 80, 0x8000, zstd, 8), fatbin_entry(1, 80, 0x8000, zstd, UINT64_MAX),
        fatbin_entry(1, 80, 0x8000, zstd.substr(0, zstd.size() - 2), 9),
        fatbin_entry(1, 80, 0x2000, lz4, 6), fatbin_entry(1, 80, 0x2000, lz4, UINT64_MAX)}) {
    EXPECT_THAT(error_of([&] { parse_fatbin(fatbin(entry), "x")[0].payload(); }),
                HasSubstr("compute_80 is damaged"));
  }
}

TEST(Dwarf, DecodesLinesWithoutFileStamps) {
  const std::string header = "\1\1\xfb\x0e\x0a\0\1\1\1\1\0\0\0\1src\0\0k.cu\0\1\x85\1\7\0"s;
  // Set the address, go to line 21, add a row; 32 bytes on, end.
  const std::string program = "\0\x09\2"s + bytes_of(uint64_t{0}) + "\3\x14\1\2\x20\0\1\1"s;
  const std::string unit =
      bytes_of(uint16_t{2}, static_cast<uint32_t>(header.size())) + header + program;
  const auto sequences =
      parse_lines(bytes_of(static_cast<uint32_t>(unit.size())) + unit, ByteReader("bad"));
  ASSERT_EQ(sequences.size(), 1);
  ASSERT_EQ(sequences[0].rows.size(), 2);
  EXPECT_EQ(sequences[0].rows[0].file, "src/k.cu");
  EXPECT_EQ(sequences[0].rows[0].line, 21);
  EXPECT_EQ(sequences[0].rows[1].address, 32);
}

TEST(ModuleId, IsDroppedWhateverItsLength) {
  EXPECT_EQ(without_module_id("_ZN31_INTERNAL_5c765110_4_k_cu_table33_GLOBAL__N__5c765110_4_k_cu_"
                              "table4biasE"),
            "_ZN9_INTERNAL12_GLOBAL__N_14biasE");
  // The first id ends in digits, which run into the second's length.
  EXPECT_EQ(without_module_id("_ZN34_INTERNAL_5c765110_4_k_cu_a4af260136_GLOBAL__N__5c765110_4_k_"
                              "cu_a4af26014biasE"),
            "_ZN9_INTERNAL12_GLOBAL__N_14biasE");
  EXPECT_EQ(without_module_id("_Z59__device_stub__ZN36_GLOBAL__N__5c765110_4_k_cu_a4af260b1kEvv"),
            "_Z35__device_stub__ZN12_GLOBAL__N_11kEvv");
  EXPECT_EQ(without_module_id("void _GLOBAL__N__5c765110_4_k_cu_table::f()"),
            "void _GLOBAL__N_1::f()");
  EXPECT_EQ(without_module_id("9_INTERNAL_ERROR __nv_bfloat16"), "9_INTERNAL_ERROR __nv_bfloat16");
}

TEST(Ptx, SetsAsideOnlyOrderNumbersAndUnusedVariables) {
  const std::string head = ".version 9.0\n.target sm_80\n.const .b8 table[2] = {1, 2};\n";
  const auto kernel = [](const char* name, const char* label, const char* text) {
    return fmt::format(
        ".visible .entry {0}(.param .u64 p)\n{{\n{1}: // {1}\nmov.u64 %rd1, {2};\n"
        "{{ bra {1}; }}\n}}\n",
        name, label, text);
  };
  const std::string built = head + ".global .b8 $str[1] = {65};\n.global .b8 $str$1[1] = {66};\n" +
                            kernel("_Z1av", "$L__BB0_1", "$str") +
                            kernel("b", "$L__BB1_1", "$str$1");
  const std::string other = head + ".global .b8 $str[1] = {66};\n.global .b8 $str$1[1] = {65};\n" +
                            ".global .b8 tag[1];\n" + kernel("b", "$L__BB0_1", "$str") +
                            kernel("_Z1av", "$L__BB1_1", "$str$1");
  const auto against = [&](const std::string& text, const std::set<std::string>& used = {}) {
    return part_differences(ptx_parts(built, used), ptx_parts(text, used));
  };
  EXPECT_THAT(against(other), IsEmpty());
  EXPECT_THAT(against(other, {"tag"}), ElementsAre("variable `tag` is missing"));
  EXPECT_THAT(against(replace_all(other, "{65}", "{67}")), ElementsAre("kernel `a()` differs"));
  EXPECT_THAT(against(replace_all(other, "{1, 2}", "{1, 3}")),
              ElementsAre("variable `table` differs"));
  EXPECT_THAT(against(replace_all(other, "sm_80", "sm_86")),
              ElementsAre("directive `.target` differs"));
  EXPECT_THAT(against(other + kernel("c", "$L__BB2_1", "0")), ElementsAre("kernel `c` is missing"));
}

TEST(MachineCode, ComparesOffsetsByWhatTheirSlotsHold) {
  const std::map<uint64_t, std::string> few{{0, "used"}, {8, "vprintf"}};
  const std::map<uint64_t, std::string> more{{0, "unused"}, {8, "used"}, {16, "vprintf"}};
  const auto load = [](uint64_t bank, uint64_t offset, uint64_t index = 0xff) {
    return bytes_of(0xb82 | index << 24 | offset << 38 | bank << 54, uint64_t{0});
  };
  const auto move = [](uint64_t value) { return bytes_of(0x802 | value << 32, uint64_t{0}); };
  const auto same = [&](const std::string& left, const std::string& right) {
    return same_instructions({left, few}, {right, more}, 90);
  };
  EXPECT_TRUE(same(load(4, 0), load(4, 8)));
  EXPECT_FALSE(same(load(4, 0), load(4, 0)));
  EXPECT_FALSE(same(load(4, 0), load(4, 12)));
  EXPECT_FALSE(same(load(3, 0), load(3, 8)));
  EXPECT_TRUE(same(move(8) + load(4, 0, 2), move(16) + load(4, 0, 2)));
  EXPECT_FALSE(same(move(8) + load(4, 0, 2), move(24) + load(4, 0, 2)));
  EXPECT_FALSE(same(move(8), move(16)));
}

TEST(CompareObjects, FollowsNumberedFunctionsByContent) {
  const std::string built = object({{"f", "call", 2},
                                    {"g", "call", 3},
                                    {"h.isra.0", "one!", 2, true},
                                    {"h.isra.1", "two!", {}, true}});
  const auto renumbered = [](size_t f_calls, size_t g_calls) {
    return object({{"h.isra.4", "two!", {}, true},
                   {"h.isra.5", "one!", 1, true},
                   {"g", "call", g_calls},
                   {"f", "call", f_calls}});
  };
  EXPECT_THAT(differences(built, renumbered(1, 0)), IsEmpty());
  EXPECT_EQ(compare_objects(built, built, {}).functions, 4);
  EXPECT_THAT(differences(built, renumbered(0, 1)),
              ElementsAre("host: function `f` differs", "host: function `g` differs"));
  EXPECT_THAT(
      differences(object({{"f", "ret"}}), object({{"g", "ret"}})),
      ElementsAre("host: function `f` is not in the reference", "host: function `g` is missing"));
}

TEST(CompareObjects, WantsEveryImageAndAtLeastOne) {
  const auto with = [](std::initializer_list<uint32_t> archs) {
    std::string entries;
    for (const uint32_t arch : archs) entries += fatbin_entry(1, arch, 0, ".entry k() {ret;}");
    return object({}, fatbin(entries));
  };
  EXPECT_THAT(differences(with({80, 90}), with({90, 100})),
              ElementsAre("compute_100: the image is missing",
                          "compute_80: the image is not in the reference"));
  EXPECT_THAT(differences(with({80, 90}), with({90}), {true, Arch{90}}), IsEmpty());
  EXPECT_THAT(differences(with({80}), with({80}), {true, Arch{90}}),
              ElementsAre("device: there is no image to compare"));
}

TEST(CompareObjects, SurvivesDamageToAnyByte) {
  const std::string whole = object({{"f", "call", 1}, {"g.0", "ret", {}, true}},
                                   fatbin(fatbin_entry(1, 80, 0, ".entry k() {ret;}")));
  size_t refused = 0;
  for (size_t at = 0; at < whole.size(); ++at) {
    std::string damaged = whole;
    damaged[at] = '\xff';
    refused += error_of([&] { compare_objects(damaged, whole, {}); }) == "no error" ? 0 : 1;
  }
  EXPECT_GT(refused, 100);
}

}  // namespace
}  // namespace km
