#include "pipeline/link_cpu.hpp"

#include "base/machine.hpp"
#include "pipeline/flag_runs.hpp"
#include "project/flag_paths.hpp"

namespace km {

std::string wide_cpu_flag(const CellBinary& binary, const fs::path& root) {
  std::string found;
  for (const Unit* unit : one_for_each_flags(binary.units)) {
    Strings flags = unit->language == Language::cuda ? binary.user.nvcc_before : Strings{};
    append(flags, binary.flags_of(*unit));
    std::string flag =
        wide_cpu_flag(parse_flags(with_response_files(flags, root)), binary.needs.cpu);
    if (found.empty() || is_native_flag(flag)) found = std::move(flag);
  }
  return found;
}

bool is_for_this_cpu(const Goal& goal) {
  return is_native_flag(wide_cpu_flag(goal.binary, goal.cell.project->root));
}

Strings this_cpu_marks([[maybe_unused]] const Goal& goal) {
#ifdef __x86_64__
  if (is_for_this_cpu(goal) && __builtin_cpu_supports("sse4.2")) {
    return {__builtin_cpu_supports("avx512vl") ? "-Wl,-z,x86-64-v4"
            : __builtin_cpu_supports("avx2")   ? "-Wl,-z,x86-64-v3"
                                               : "-Wl,-z,x86-64-v2"};
  }
#endif
  return {};
}

}  // namespace km
