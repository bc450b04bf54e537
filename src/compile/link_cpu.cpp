#include "compile/link_cpu.hpp"

#include "base/machine.hpp"
#include "project/flag_paths.hpp"

namespace km {
namespace {

bool adds_x86_instructions(const std::string& flag) {
  return starts_with_any(flag, {"-mavx", "-mamx", "-mfma", "-mbmi", "-msse4", "-mapx"})
             ? !flag.starts_with("-mavx256-")
             : is_one_of(flag, {"-msse3", "-mssse3", "-mf16c", "-mpopcnt", "-mlzcnt", "-mmovbe",
                                "-maes", "-mvaes", "-mpclmul", "-mvpclmulqdq", "-msha", "-mgfni",
                                "-madx", "-mrdrnd", "-mrdseed", "-mcrc32", "-mabm", "-mxop"});
}

}  // namespace

std::string wide_cpu_flag(const Strings& flags, const std::string& cpu) {
  // The last of each kind counts.
  std::string arch;
  std::string model;
  Strings features;
  for (const std::string& flag : flags) {
    if (flag_parts(flag).empty()) continue;
    for (const std::string& word : split(flag, ", ")) {
      const bool forwarded = starts_with_any(word, {"-Xcompiler=", "--compiler-options="});
      const std::string part = forwarded ? word.substr(word.find('=') + 1) : word;
      if (part.starts_with("-march=")) arch = part;
      if (part.starts_with("-mcpu=") && cpu == "aarch64") model = part;
      if (part.starts_with("-mno-")) std::erase(features, "-m" + part.substr(5));
      if (cpu == "x86_64" && adds_x86_instructions(part)) features.push_back(part);
    }
  }
  // Beside -march, -mcpu only tunes.
  if (arch.empty()) arch = model;
  if (!is_one_of(arch, {"", "-march=x86-64", "-march=k8", "-march=armv8-a", "-march=armv8-a+simd",
                        "-mcpu=generic"}))
    return arch;
  return features.empty() ? "" : features[0];
}

std::string wide_cpu_flag(const CellBinary& binary, const fs::path& root) {
  const Strings before = split(get_env("NVCC_PREPEND_FLAGS"), " \t");
  const Strings after = split(get_env("NVCC_APPEND_FLAGS"), " \t");
  std::string found;
  for (const Unit& unit : binary.units) {
    Strings flags = unit.flags;
    if (unit.language == Language::cuda) {
      flags.insert(flags.begin(), before.begin(), before.end());
      append(flags, after);
    }
    std::string flag = wide_cpu_flag(with_response_files(flags, root), binary.needs.cpu);
    if (found.empty() || is_native_flag(flag)) found = std::move(flag);
  }
  return found;
}

bool is_for_this_cpu(const Target& target) {
  return is_native_flag(wide_cpu_flag(target.binary, target.cell.project->root));
}

Strings this_cpu_marks([[maybe_unused]] const Target& target) {
#ifdef __x86_64__
  if (is_for_this_cpu(target) && __builtin_cpu_supports("sse4.2")) {
    return {__builtin_cpu_supports("avx512vl") ? "-Wl,-z,x86-64-v4"
            : __builtin_cpu_supports("avx2")   ? "-Wl,-z,x86-64-v3"
                                               : "-Wl,-z,x86-64-v2"};
  }
#endif
  return {};
}

}  // namespace km
