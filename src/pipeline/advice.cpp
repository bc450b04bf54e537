#include "pipeline/advice.hpp"

#include "formats/cuda_libraries.hpp"

namespace km {
namespace {

// Of the first line that has both.
std::string text_between(std::string_view log, std::string_view before, std::string_view after) {
  for (const std::string_view line : lines(log)) {
    const size_t start = line.find(before);
    if (start == std::string_view::npos) continue;
    const std::string_view rest = line.substr(start + before.size());
    if (has(rest, after)) return std::string(rest.substr(0, rest.find(after)));
  }
  return {};
}

std::string nvcc_flags_key(const Goal& goal) {
  return goal.binary.spec->in_variant ? "the `cuda-flags` of each table" : "`nvcc-flags`";
}

std::string wheel_of_headers(const Goal& goal, const CudaLibrary& library) {
  const Version& cuda = *goal.binary.needs.cuda;
  const auto later = library.releases.upper_bound(cuda);
  const std::string wheel =
      fmt::format("{}=={}", library.wheel(cuda.major()),
                  (later == library.releases.begin() ? later : std::prev(later))->second);
  const std::string folder = fs::path(library.folder(cuda.major())).replace_filename("include");
  if (goal.binary.spec->in_variant) {
    return fmt::format(
        "copy {} of the Python package {} into the project, and list it in `include`", folder,
        wheel);
  }
  return fmt::format(
      R"(give the target `headers = {{ "{}" = ["{}"] }}`, and add "{}" to its `libraries`)", wheel,
      folder, library.name);
}

std::string for_missing_header(const Goal& goal, const std::string& header) {
  const CudaLibrary* library = cuda_library_of_header(header);
  const bool old_nvtx = header.starts_with("nvToolsExt");
  const bool part = library != nullptr || header.starts_with("nvtx3/");
  const bool core = starts_with_any(header, {"cuda/", "thrust/", "cub/", "cuda_", "cuda.h",
                                             "cooperative_groups", "vector_types.h"});
  if (!goal.binary.needs.cuda) {
    if (!part && !core && !old_nvtx) return {};
    if (!goal.binary.spec->cuda)
      return "set `cuda = true` on the target, which gives it the toolkit's headers";
    return "this cell has no CUDA: include it only under `#ifdef CUDA_KERNEL`";
  }
  if (old_nvtx) return fmt::format("include <nvtx3/{}>, which needs no library", header);
  if (!part) return {};
  if (library != nullptr && !library->releases.empty()) return wheel_of_headers(goal, *library);
  return goal.toolchain.pinned()
             ? "the pinned toolkit lacks these headers: run `kernmill lock --update`, and if the "
               "version table lists its own packages, add theirs"
             : "this machine's toolkit lacks these headers: install its package of them, or drop "
               "`--toolchain host`";
}

std::string for_link(const Goal& goal, std::string_view log) {
  if (has_any(log, {"to `__asan_", "to `__tsan_", "to `__ubsan_"})) {
    return "it is compiled with -fsanitize, and a program must be linked to that runtime: put the "
           "flag into LDFLAGS too, and pass `--toolchain host --debug`";
  }
  if (has(log, "__cudaRegisterLinkedBinary")) {
    return "a static library has relocatable device code: give the target a .cu file, and add "
           "`-rdc=true` to `nvcc-flags`";
  }
  if (goal.binary.needs.cuda >= Version(12, 8) && has(log, "hidden symbol `_Z")) {
    return fmt::format(
        "if that is a __global__ template that one file instantiates and another launches, add "
        "`-static-global-template-stub=false` to {}",
        nvcc_flags_key(goal));
  }
  return {};
}

const Goal* goal_of(const std::vector<Goal>& goals, const Step& step) {
  const auto found = std::ranges::find_if(goals, [&](const Goal& goal) {
    return goal.cell.compiled() && goal.cell.project->root == step.origin &&
           goal.cell.name() == step.cell &&
           (step.unit == goal.binary.spec->name ||
            std::ranges::count(goal.binary.units, step.unit, &Unit::path) > 0);
  });
  return found == goals.end() ? nullptr : &*found;
}

}  // namespace

std::string advice_for(const std::vector<Goal>& goals, const Step& step, std::string_view log) {
  const Goal* goal = goal_of(goals, step);
  if (goal == nullptr) return {};
  if (step.kind == "link") return for_link(*goal, log);
  if (step.kind == "device-link") {
    if (!has(log, "Undefined reference")) return {};
    return fmt::format(
        "compile the file that defines it with `-rdc=true` too, or name its static library in {}; "
        "that library needs code for every arch that is built",
        goal->binary.spec->in_variant ? "`cuda-flags`, with -L and -l" : "`link-flags`");
  }
  if (has_any(log, {"Unresolved extern", "requires separate compilation mode"})) {
    return fmt::format("this needs relocatable device code: add `-rdc=true` to {}",
                       nvcc_flags_key(*goal));
  }
  if (has(log, "#20044")) {
    return fmt::format(
        "this file gets a variable of its own; to share another file's, add `-rdc=true` to {}",
        nvcc_flags_key(*goal));
  }
  const std::string header = text_between(log, "fatal error: ", ": No such file");
  return header.empty() ? "" : for_missing_header(*goal, header);
}

}  // namespace km
