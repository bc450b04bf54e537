#include "objects/device_code.hpp"

#include <elf.h>

#include <map>
#include <utility>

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

// PTX that runs just where both do.
std::optional<Arch> where_both_run(const Arch& a, const Arch& b) {
  Arch both{std::max(a.number, b.number)};
  if (!ptx_runs(a, both) || !ptx_runs(b, both)) return std::nullopt;
  both.suffix = a.suffix == 'a' || b.suffix == 0 ? a.suffix : b.suffix;
  return both;
}

// Only a sample is unpacked. A fatbin that is not counts as one with kernels.
constexpr uint64_t kLargestSample = uint64_t{16} << 20;
constexpr size_t kMostEmpties = 256;
constexpr size_t kMostShapes = 256;

}  // namespace

DeviceCodeFacts describe_device_code(const FatbinEntry& entry) {
  if (entry.kind == FatbinEntry::Kind::cubin) return describe_cubin(entry.payload(), entry.name());
  if (entry.kind != FatbinEntry::Kind::ptx) return {};
  return {ptx_kernels(entry.payload()), cuda_of_ptx(entry.ptx_version)};
}

void Relinking::add(const Fatbin& relocatable) {
  if (relocatable.empty()) return;
  std::map<Arch, Version> oldest;
  const auto offer = [&](const Arch& arch, const Version& version) {
    Version& known = oldest.try_emplace(arch, version).first->second;
    known = std::min(known, version);
  };
  for (const FatbinEntry& entry : relocatable) {
    if (entry.kind != FatbinEntry::Kind::ptx) continue;
    if (!started_) offer(entry.arch, entry.ptx_version);
    for (const PtxCode& code : ptx_) {
      if (const auto arch = where_both_run(code.arch, entry.arch))
        offer(*arch, std::max(code.version, entry.ptx_version));
    }
    // No toolkit has so many; a damaged file must not take quadratic time.
    if (oldest.size() > 256) break;
  }
  started_ = true;
  ptx_.clear();
  for (const auto& [arch, version] : oldest) ptx_.push_back({arch, version});
}

FatbinShape shape_of(const Fatbin& fatbin) {
  FatbinShape shape;
  for (const FatbinEntry& entry : fatbin) {
    if (entry.kind == FatbinEntry::Kind::cubin) append_new(shape.machine_code, {entry.arch});
    if (entry.kind == FatbinEntry::Kind::ptx)
      append_new(shape.ptx, {{entry.arch, entry.ptx_version}});
    shape.zstd = shape.zstd || (entry.kind == FatbinEntry::Kind::cubin &&
                                entry.packing == FatbinEntry::Packing::zstd);
  }
  std::ranges::sort(shape.machine_code);
  std::ranges::sort(shape.ptx);
  return shape;
}

bool FatbinShape::has_machine_code(const Arch& gpu) const {
  return std::ranges::any_of(machine_code,
                             [&](const Arch& code) { return machine_code_runs(code, gpu); });
}

std::optional<Version> FatbinShape::ptx_for(const Arch& gpu) const {
  std::optional<Version> oldest;
  for (const PtxCode& code : ptx) {
    if (ptx_runs(code.arch, gpu) && (!oldest || code.version < oldest)) oldest = code.version;
  }
  return oldest;
}

Archs FatbinShape::archs() const {
  Archs all = machine_code;
  for (const PtxCode& code : ptx) all.push_back({code.arch.number, code.arch.suffix, true});
  return merge_archs(all);
}

std::string FatbinShape::str() const {
  Strings names;
  for (const Arch& arch : machine_code) names.push_back("sm_" + arch.code());
  for (const PtxCode& code : ptx) append_new(names, {"compute_" + code.arch.code()});
  return join(names, " ");
}

void DeviceCode::add(const Fatbin& fatbin, bool loaded) {
  const FatbinEntry* sample = nullptr;
  for (const FatbinEntry& entry : fatbin) {
    bytes[entry.name()] += entry.stored.size();
    // The highest arch: code under `#if __CUDA_ARCH__ >= ...` is missing from lower ones.
    const auto rank = [](const FatbinEntry& e) {
      return std::pair(e.kind == FatbinEntry::Kind::cubin, e.arch);
    };
    if (entry.kind != FatbinEntry::Kind::other &&
        (sample == nullptr || rank(*sample) < rank(entry)))
      sample = &entry;
  }
  if (sample == nullptr) return;
  if (!loaded) return relinking.add(fatbin);
  FatbinShape shape = shape_of(fatbin);
  // A device link gives one fatbin, without PTX.
  if (shape.ptx.empty()) shape.ptx = std::exchange(relinking, {}).ptx();
  FatbinGroup& group = groups[shape];
  if (groups.size() > kMostShapes)
    throw Error(fmt::format("its fatbins have over {} different lists of archs", kMostShapes));
  ++group.count;
  if (!group.kernels.empty() || group.empties >= kMostEmpties || sample->size > kLargestSample)
    return;
  const DeviceCodeFacts facts = describe_device_code(*sample);
  group.kernels = facts.kernels;
  if (facts.kernels.empty()) ++group.empties;
  if (!toolkit) toolkit = facts.toolkit;
}

Archs DeviceCode::archs() const {
  Archs all;
  for (const auto& [shape, group] : groups) append(all, shape.archs());
  return merge_archs(all);
}

}  // namespace km
