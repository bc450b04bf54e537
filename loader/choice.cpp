#include "loader/choice.hpp"

#include <elf.h>

#include "formats/gpu_support.hpp"
#include "loader/failure.hpp"
#include "objects/cubin.hpp"
#include "objects/relinking.hpp"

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
  const auto limit = system.cuda ? system.cuda : system.driver;
  if (limit && *claims.cuda > *limit) return {0, 0, -claims.cuda->minor()};
  return {1, claims.cuda->major(), claims.cuda->minor()};
}

void check_has_torch(const System& system) {
  if (system.frameworks.torch) return;
  misfit("needs Torch, {}", system.python ? "and there is none" : "which this program lacks");
}

void check_has_tvm_ffi(const System& system) {
  if (!system.frameworks.tvm_ffi) misfit("needs TVM-FFI: {}", system.frameworks.why_no_tvm_ffi);
}

void check_torch(const Candidate& candidate, const System& system) {
  const Claims& claims = candidate.claims;
  // A wheel may require Torch for its Python code alone; its library will tell.
  if (candidate.wheel && !system.frameworks.torch && !system.python) return;
  check_has_torch(system);
  const Version torch = *system.frameworks.torch;
  const std::string here = torch.series().str();
  if (!claims.torch.empty() && claims.torch[0].series() != torch.series())
    misfit("is for Torch {}, not {}", claims.torch[0].series().str(), here);
  if (claims.stable_abi && *claims.stable_abi > torch.series())
    misfit("needs Torch {} or later, not {}", claims.stable_abi->str(), here);
  if (claims.torch_range && !claims.torch_range->admits(torch))
    misfit("requires torch{}, not {}", claims.torch_range->str(), torch.str());
  if (claims.string_abi != StringAbi::unknown && claims.string_abi != system.frameworks.torch_abi)
    misfit("is for another C++ ABI than this Torch has");
  if (claims.backend == "cuda" && system.torch_is_cpu_only)
    misfit("is for CUDA, and this Torch is built without");
}

void check_python(const PythonClaim& claim, const System& system) {
  const auto& python = system.frameworks.python;
  if (!system.python || !python) return;
  if (python->free_threaded && !claim.free_threaded())
    misfit("is for a Python with the GIL, not {}", python->str());
  if (claim.version > python->number)
    misfit("needs Python {} or later, not {}", claim.version->str(), python->str());
}

void check_driver(const Version& cuda, const System& system) {
  if (system.driver && cuda.major() > system.driver->major()) {
    const Version first(cuda.major(), 0);
    misfit("needs {} for CUDA {}, and this one serves up to {}",
           driver_is_known(first) ? fmt::format("driver {}", driver_for_cuda(first)) : "a driver",
           cuda.major(), system.driver->str());
  }
}

void check_cuda(const Version& cuda, const System& system) {
  if (system.cuda && (cuda.major() != system.cuda->major() || cuda > *system.cuda))
    misfit("is for CUDA {}, which does not run with {}", cuda.str(), system.cuda->str());
  check_driver(cuda, system);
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
  if (sample == nullptr || !system.driver) return;
  if (const auto toolkit = describe_device_code(*sample).toolkit) check_driver(*toolkit, system);
}

void check_backend(const Candidate& candidate, const System& system) {
  const std::string& backend = candidate.claims.backend;
  if (backend.empty() || backend == "universal" || (backend == "cpu" && system.or_cpu)) return;
  if (candidate.sole && !system.backend_is_asked) return;
  if (backend != system.backend) misfit("is for {}, not {}", backend, system.compute);
  if (backend != "cuda" && !candidate.claims.compute.empty() &&
      !compute_fits(candidate.claims.compute, system.compute))
    misfit("is for {}, not {}", candidate.claims.compute, system.compute);
  if (backend == "metal" && !candidate.claims.compute.empty()) misfit("needs macOS");
}

// What the driver must serve to use an entry on the GPU; nothing if no driver can.
std::optional<Version> cuda_for_entry(const FatbinEntry& entry, const Arch& gpu) {
  const Version packing =
      entry.packing == FatbinEntry::Packing::zstd ? cuda_of_zstd_fatbins() : Version();
  if (entry.kind == FatbinEntry::Kind::cubin && machine_code_runs(entry.arch, gpu)) return packing;
  if (entry.kind == FatbinEntry::Kind::ptx && ptx_runs(entry.arch, gpu))
    return std::max(packing, cuda_of_ptx(entry.ptx_version));
  return std::nullopt;
}

std::optional<Version> cuda_for_relinking(const ElfFile& elf, const std::string& file,
                                          const Arch& gpu) {
  const ElfFile::Section* section = elf.find("__nv_relfatbin");
  if (section == nullptr) return std::nullopt;
  Relinking relinking;
  for_each_fatbin(section->data, file, [&](const Fatbin& fatbin) { relinking.add(fatbin); });
  std::optional<Version> least;
  for (const auto& [arch, version] : relinking.ptx()) {
    if (ptx_runs(arch, gpu) && (!least || cuda_of_ptx(version) < least))
      least = cuda_of_ptx(version);
  }
  return least;
}

}  // namespace

void sort_candidates(std::vector<Candidate>& candidates, const System& system) {
  const auto rank = [&](const Candidate& candidate) {
    const Claims& claims = candidate.claims;
    const auto [framework, abi, minor, python] = preference(claims);
    const bool first_choice = claims.backend != "cpu" || system.backend == "cpu";
    return std::tuple(-candidate.tier, first_choice, framework, abi,
                      cuda_preference(claims, system), !claims.backend.empty(), minor, python);
  };
  std::ranges::sort(candidates, [&](const Candidate& a, const Candidate& b) {
    return rank(a) != rank(b) ? rank(a) > rank(b) : a.name < b.name;
  });
}

void check_name(const Candidate& candidate, const System& system) {
  const Claims& claims = candidate.claims;
  if (!claims.cpu.empty() && claims.cpu != system.cpu)
    misfit("is for {}, not {}", claims.cpu, system.cpu);
  if (!is_one_of(claims.os, {"", "any", "linux"})) misfit("is for {}, not linux", claims.os);
  check_backend(candidate, system);
  if (claims.os == "any") {
    if (!system.python) misfit("is Python alone, with no library to load");
    return;
  }
  if (!candidate.wheel && claims.python) check_python(*claims.python, system);
  if (claims.has_torch()) check_torch(candidate, system);
  if (claims.tvm_ffi) {
    check_has_tvm_ffi(system);
    if (*claims.tvm_ffi != system.frameworks.tvm_ffi->series()) {
      misfit("is for TVM-FFI {}, not {}", claims.tvm_ffi->str(),
             system.frameworks.tvm_ffi->series().str());
    }
  }
  if (claims.backend == "cuda" && claims.cuda) check_cuda(*claims.cuda, system);
}

void check_declared_archs(const Archs& archs, const System& system) {
  if (!system.gpu || archs.empty() || any_runs(archs, *system.gpu)) return;
  misfit("has archs {}, and none runs on a GPU of capability {}",
         join(to_strings(merge_archs(archs)), ", "), system.gpu->str());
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
  if (library.torch) check_has_torch(system);
  if (library.tvm_ffi) check_has_tvm_ffi(system);
  for (const std::string& name : library.elf.needed) {
    if (!system.python && starts_with_any(name, {"libtorch_python", "libpython"}))
      misfit("needs {}, which only works in Python", name);
    // A wheel's name need not say which CUDA it is for.
    if (constexpr std::string_view kRuntime = "libcudart.so."; name.starts_with(kRuntime)) {
      if (const auto cuda = Version::parse(name.substr(kRuntime.size()))) check_cuda(*cuda, system);
    }
  }
}

// One usable entry is enough: libraries hold kernels for some GPUs only, and choose when called.
void check_device_code(std::string_view bytes, const std::string& file, const System& system) {
  if (!system.gpu || ByteReader("").at<Elf64_Ehdr>(bytes, 0).e_shoff == 0) return;
  const ElfFile elf(bytes, file, "shared library");
  const ElfFile::Section* section = elf.find(".nv_fatbin");
  if (section == nullptr) return;
  Strings names;
  std::optional<Version> least = cuda_for_relinking(elf, file, *system.gpu);
  const std::vector<FatbinEntry> entries = parse_fatbin(section->data, file);
  for (const FatbinEntry& entry : entries) {
    if (entry.kind != FatbinEntry::Kind::other) append_new(names, {entry.name()});
    const auto cuda = cuda_for_entry(entry, *system.gpu);
    if (cuda && (!least || cuda < least)) least = cuda;
  }
  if (!names.empty() && !least) {
    misfit("has code for {}, and none runs on a GPU of capability {}", join(names, ", "),
           system.gpu->str());
  }
  if (least && system.driver && least > system.driver) {
    misfit("has code for this GPU that needs a driver for CUDA {}, not {}", least->str(),
           system.driver->str());
  }
  check_toolkit(entries, system);
}

}  // namespace km::loader
