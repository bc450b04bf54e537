#include "objects/cubin.hpp"

#include <elf.h>

#include "formats/gpu_support.hpp"

namespace km {
namespace {

constexpr size_t kFewKernels = 3;
constexpr size_t kLongestName = 2000;
constexpr unsigned kEntryPoint = 0x10;

// As 10 * major + minor: in the file's header up to cubin ABI 7, and in a note since.
std::optional<Version> toolkit_of(const ElfFile& elf, std::string_view bytes) {
  uint32_t number = elf.reader().at<Elf64_Ehdr>(bytes, 0).e_version;
  const ElfFile::Section* note = elf.find(".note.nv.cuinfo");
  if (note != nullptr && note->data.size() == 32)
    number = elf.reader().at<uint32_t>(note->data, 28);
  if (number < 80 || number > 299) return std::nullopt;
  return Version(static_cast<int>(number / 10), static_cast<int>(number % 10));
}

DeviceCodeFacts describe_cubin(std::string_view bytes, const std::string& name) {
  const ElfFile elf(bytes, "the device code for " + name, "cubin");
  DeviceCodeFacts facts{.toolkit = toolkit_of(elf, bytes)};
  const ElfFile::Section* table = elf.find_type(SHT_SYMTAB);
  if (table == nullptr) return facts;
  for (const ElfFile::Symbol& symbol : elf.symbols(*table)) {
    if (symbol.type == STT_FUNC && (symbol.other & kEntryPoint) != 0 &&
        facts.kernels.size() < kFewKernels) {
      facts.kernels.emplace_back(symbol.name.substr(0, kLongestName));
    }
  }
  return facts;
}

Strings ptx_kernels(std::string_view text) {
  constexpr std::string_view kEntry = ".entry ";
  Strings names;
  for (size_t at = 0;
       names.size() < kFewKernels && (at = text.find(kEntry, at)) != std::string_view::npos;) {
    const std::string_view rest = text.substr(at += kEntry.size(), kLongestName);
    names.emplace_back(trim(rest.substr(0, rest.find_first_of("(\n"))));
  }
  return names;
}

}  // namespace

DeviceCodeFacts describe_device_code(const FatbinEntry& entry) {
  if (entry.kind == FatbinEntry::Kind::cubin) return describe_cubin(entry.payload(), entry.name());
  if (entry.kind != FatbinEntry::Kind::ptx) return {};
  return {ptx_kernels(entry.payload()), cuda_of_ptx(entry.ptx_version)};
}

}  // namespace km
