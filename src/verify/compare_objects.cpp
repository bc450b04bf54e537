#include "verify/compare_objects.hpp"

#include "objects/fatbin.hpp"
#include "verify/cubin_parts.hpp"
#include "verify/host_parts.hpp"
#include "verify/machine_code.hpp"
#include "verify/ptx_parts.hpp"

namespace km {
namespace {

using Names = std::set<std::string>;
using Images = std::map<std::string, FatbinEntry>;

constexpr const char* kBuilt = "the build's object";
constexpr const char* kReference = "the reference's object";

Images images_of(const ElfFile& object, const char* name, const std::optional<Arch>& only) {
  Images images;
  for (const FatbinEntry& entry : fatbin_entries(object, name)) {
    if (only && entry.arch.code() != only->code()) continue;
    std::string label = entry.name();
    for (int n = 2; !images.emplace(label, entry).second; ++n) {
      label = fmt::format("{} #{}", entry.name(), n);
    }
  }
  return images;
}

// Machine code does not name the constants that it reads. So while one side may have more, the
// two may not each have their own, which could lie at the same offset.
void require_replaced_constants(CodeParts& built, CodeParts& reference) {
  const auto has_own = [](const CodeParts& these, const CodeParts& others) {
    return std::ranges::any_of(these, [&](const auto& entry) {
      return entry.second.noun == "constant" && !others.contains(entry.first);
    });
  };
  if (!has_own(built, reference) || !has_own(reference, built)) return;
  for (CodeParts* parts : {&built, &reference}) {
    for (auto& [label, part] : *parts) part.optional = part.optional && part.noun != "constant";
  }
}

Strings compare_cubins(Cubin built, Cubin reference, int arch) {
  for (const auto& [label, ours] : built.code) {
    const auto theirs = reference.code.find(label);
    if (theirs == reference.code.end()) continue;
    const MachineCode left{ours.content, built.addresses};
    const MachineCode right{theirs->second.content, reference.addresses};
    if (label.starts_with(".text.") ? !same_instructions(left, right, arch)
                                    : !same_annotations(left, right)) {
      built.parts.insert({"code " + label, ours});
    }
  }
  require_replaced_constants(built.parts, reference.parts);
  return part_differences(built.parts, reference.parts);
}

Strings compare_images(const FatbinEntry& built, const FatbinEntry& reference, const Names& used,
                       size_t& kernels) {
  if (built.kind == FatbinEntry::Kind::cubin) {
    Cubin theirs = read_cubin(reference.payload(), "the reference's " + built.name(), used);
    kernels += theirs.kernels;
    return compare_cubins(read_cubin(built.payload(), "the build's " + built.name(), used),
                          std::move(theirs), built.arch.number);
  }
  if (built.kind == FatbinEntry::Kind::ptx) {
    const CodeParts theirs = ptx_parts(reference.payload(), used);
    kernels += std::ranges::count_if(theirs, [](const auto& entry) {
      return entry.second.noun == "kernel" && !entry.second.optional;
    });
    return part_differences(ptx_parts(built.payload(), used), theirs);
  }
  return built.stored == reference.stored ? Strings{} : Strings{"its bytes differ"};
}

}  // namespace

Comparison compare_objects(std::string_view built, std::string_view reference,
                           const CompareOptions& options) {
  Comparison result;
  const auto add = [&](const std::string& where, const Strings& differences) {
    for (const std::string& what : differences) result.differences.push_back({where, what});
  };
  const ElfFile ours(built, kBuilt);
  const ElfFile theirs(reference, kReference);
  HostCode our_host = read_host_code(ours);
  HostCode their_host = read_host_code(theirs);
  Names used = std::move(our_host.device_variables);
  used.merge(their_host.device_variables);

  const Images our_images = images_of(ours, kBuilt, options.only);
  const Images their_images = images_of(theirs, kReference, options.only);
  for (const auto& [name, image] : their_images) {
    const auto found = our_images.find(name);
    if (found == our_images.end()) {
      add(name, {"the image is missing"});
      continue;
    }
    ++result.images;
    add(name, compare_images(found->second, image, used, result.kernels));
  }
  for (const auto& [name, image] : our_images) {
    if (!their_images.contains(name)) add(name, {"the image is not in the reference"});
  }
  if (options.device_code && result.images == 0) add("device", {"there is no image to compare"});

  result.functions = their_host.functions;
  if (ours.machine() != theirs.machine()) add("host", {"it is for another CPU"});
  if (their_host.parts.contains("__gnu_lto_slim")) {
    add("host", {"-flto leaves no code to compare; add -ffat-lto-objects"});
  }
  add("host", part_differences(our_host.parts, their_host.parts));
  return result;
}

}  // namespace km
