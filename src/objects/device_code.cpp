#include "objects/device_code.hpp"

#include <utility>

#include "objects/cubin.hpp"

namespace km {
namespace {

// Only a sample is unpacked. A fatbin that is not counts as one with kernels.
constexpr uint64_t kLargestSample = uint64_t{16} << 20;
constexpr size_t kMostEmpties = 256;
constexpr size_t kMostShapes = 256;

}  // namespace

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
