#include "loader/choice.hpp"

#include <elf.h>

#include "loader/failure.hpp"
#include "objects/device_code.hpp"

namespace km::loader {
namespace {

template <class... Args>
[[noreturn]] void misfit(fmt::format_string<Args...> text, Args&&... args) {
  throw Misfit(fmt::format(text, std::forward<Args>(args)...));
}

// The stock client's order among those that it takes. Under a driver's limit alone there are more:
// older major versions, and last, newer minor ones.
std::array<int, 3> cuda_preference(const Claims& claims, const System& system) {
  if (!claims.cuda) return {-1};
  const auto limit = system.cuda ? system.cuda : system.driver_cuda;
  if (limit && *claims.cuda > *limit) return {0, 0, -claims.cuda->minor()};
  return {1, claims.cuda->major(), claims.cuda->minor()};
}

// With a static runtime, in a wheel whose name has no CUDA version, only the code itself tells.
void check_toolkit(const std::vector<FatbinEntry>& entries, const System& system) {
  constexpr uint64_t kLargestSample = uint64_t{16} << 20;
  const FatbinEntry* sample = nullptr;
  for (const FatbinEntry& entry : entries) {
    if (entry.kind != FatbinEntry::Kind::other && entry.size > 0 &&
        entry.size < (sample != nullptr ? sample->size : kLargestSample))
      sample = &entry;
  }
  if (sample == nullptr || !system.driver_cuda) return;
  require_fit({.cuda = describe_device_code(*sample).toolkit}, system);
}

void check_backend(const Candidate& candidate, const System& system) {
  const std::string& backend = candidate.claims.backend;
  if (backend.empty() || backend == "universal" || (backend == "cpu" && system.or_cpu)) return;
  if (candidate.sole && !system.backend_is_asked) return;
  if (backend != system.wanted_backend) misfit("is for {}, not {}", backend, system.wanted_compute);
  if (backend != "cuda" && !candidate.claims.compute.empty() &&
      !compute_fits(candidate.claims.compute, system.wanted_compute))
    misfit("is for {}, not {}", candidate.claims.compute, system.wanted_compute);
  if (backend == "metal" && !candidate.claims.compute.empty()) misfit("needs macOS");
}

}  // namespace

void sort_candidates(std::vector<Candidate>& candidates, const System& system) {
  const auto rank = [&](const Candidate& candidate) {
    const Claims& claims = candidate.claims;
    const auto [framework, abi, minor, python] = preference(claims);
    const bool first_choice = claims.backend != "cpu" || system.wanted_backend == "cpu";
    return std::tuple(-candidate.tier, first_choice, framework, abi,
                      cuda_preference(claims, system), !claims.backend.empty(), minor, python);
  };
  std::ranges::sort(candidates, [&](const Candidate& a, const Candidate& b) {
    return rank(a) != rank(b) ? rank(a) > rank(b) : a.name < b.name;
  });
}

void require_fit(const Claims& claims, const System& system) {
  if (const auto found = fit(claims, system, system.policy); !found.empty())
    throw Misfit(found[0].reason);
}

void check_name(const Candidate& candidate, const System& system) {
  const auto found = fit(candidate.claims, system, system.policy);
  if (found.empty() || found[0].part != Mismatch::Part::platform) check_backend(candidate, system);
  if (!found.empty()) throw Misfit(found[0].reason);
}

Library describe_library(std::string_view bytes, const std::string& file) {
  Library library{.file = file};
  library.elf = parse_elf(bytes, file, [&](std::string_view name) {
    library.tvm_ffi |= name.starts_with("__tvm_ffi_");
    library.tvm_module |= is_one_of(name, {"__tvm_ffi__library_bin", "__tvm_ffi__library_ctx"});
  });
  library.torch = std::ranges::any_of(library.elf.needed, [](const std::string& name) {
    return starts_with_any(name, {"libtorch", "libc10"});
  });
  return library;
}

void check_library(const Library& library, const System& system) {
  if (library.elf.machine != (system.cpu == "aarch64" ? EM_AARCH64 : EM_X86_64))
    misfit("has a library, {}, that is not for {}", library.file, system.cpu);
  Version glibc;
  for (const VersionNeed& need : library.elf.version_needs) {
    if (need.version == "GLIBC_ABI_DT_RELR") glibc = std::max(glibc, Version(2, 36));
    if (need.version.starts_with("GLIBC_"))
      glibc = std::max(glibc, Version::parse(need.version.substr(6)).value_or(Version()));
  }
  if (glibc > system.glibc) misfit("needs glibc {}, not {}", glibc.str(), system.glibc.str());
  // It does not say which version of either.
  if (library.torch) require_fit({.torch_range = SpecifierSet()}, system);
  if (library.tvm_ffi)
    require_fit({.tvm_ffi = system.tvm_ffi.value_or(Version()).series()}, system);
  for (const std::string& name : library.elf.needed) {
    if (!system.policy.in_python && starts_with_any(name, {"libtorch_python", "libpython"}))
      misfit("needs {}, which only works in Python", name);
    // A wheel's name need not say which CUDA it is for.
    if (constexpr std::string_view kRuntime = "libcudart.so."; name.starts_with(kRuntime)) {
      require_fit({.backend = "cuda", .cuda = Version::parse(name.substr(kRuntime.size()))},
                  system);
    }
  }
}

void check_device_code(std::string_view bytes, const std::string& file, const System& system) {
  if (system.gpus.empty() || ByteReader("").at<Elf64_Ehdr>(bytes, 0).e_shoff == 0) return;
  const ElfFile elf(bytes, file, "shared library");
  const ElfFile::Section* section = elf.find(".nv_fatbin");
  if (section == nullptr) return;
  Relinking relinking;
  if (const ElfFile::Section* relocatable = elf.find("__nv_relfatbin"))
    for_each_fatbin(relocatable->data, file, [&](const Fatbin& fatbin) { relinking.add(fatbin); });
  const Arch& gpu = system.gpus[0];
  std::optional<Version> least = cuda_to_run({.ptx = relinking.ptx()}, gpu);
  std::vector<FatbinEntry> entries;
  Strings names;
  for_each_fatbin(section->data, file, [&](const Fatbin& fatbin) {
    append(entries, fatbin);
    const FatbinShape shape = shape_of(fatbin);
    append_new(names, split(shape.str(), " "));
    if (const auto cuda = cuda_to_run(shape, gpu); cuda && (!least || cuda < least)) least = cuda;
  });
  if (!names.empty() && !least)
    misfit("has code for {}, and none runs on a GPU of capability {}", join(names, ", "),
           gpu.str());
  if (least && !driver_serves(system, *least).value_or(true)) {
    misfit("has code for this GPU that needs a driver for CUDA {}, not {}", least->str(),
           system.driver_cuda->str());
  }
  check_toolkit(entries, system);
}

}  // namespace km::loader
