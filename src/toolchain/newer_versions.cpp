#include "toolchain/newer_versions.hpp"

#include "base/console.hpp"
#include "base/machine.hpp"
#include "toolchain/pinned.hpp"

namespace km {
namespace {

// The digits and dots after `marker`, on the first line of a file that has both.
std::optional<Version> number_in(const fs::path& file, std::string_view start,
                                 std::string_view marker) {
  const std::string text = try_read_file(file).value_or("");
  for (std::string_view line : lines(text)) {
    const size_t at = line.find(marker);
    if (!line.starts_with(start) || at == std::string_view::npos) continue;
    line.remove_prefix(at + marker.size());
    return Version::parse(line.substr(0, line.find_first_not_of("0123456789.")));
  }
  return std::nullopt;
}

void add_newer_torch(Table& table, const Version& release, const fs::path& dir) {
  TorchSeries series{.release = release,
                     .standard = table.torch.at(table.last_torch).standard,
                     .cuda_cpus = known_cpus()};
  if (const auto standard =
          number_in(dir / "include/torch/csrc/api/include/torch/all.h", "#error", "C++"))
    series.standard = std::max(series.standard, standard->major());
  if (const auto cuda = number_in(dir / "version.py", "cuda", "= '"))
    series.cuda = {cuda->series()};
  console::print(
      fmt::format("Torch {} is newer than the version table; its package says C++{} and {}",
                  release.series().str(), series.standard,
                  series.cuda.empty() ? "no CUDA" : "CUDA " + series.cuda[0].str()));
  table.torch[release.series()] = series;
}

void add_newer_cuda(Table& table, const Version& version, const Toolkit& toolkit) {
  const fs::path dir = toolkit.tree.dir;
  const Archs gpus = nvcc_gpus(dir / toolkit.nvcc);
  if (gpus.empty()) throw Error("its nvcc does not list its GPUs");
  CudaSeries series = table.cuda.at(table.last_cuda).adapted_to(gpus);
  if (const auto gcc = number_in(dir / toolkit.include / "crt/host_config.h", "#if", "__GNUC__ > "))
    series.max_gcc = gcc->major();
  console::print(fmt::format("CUDA {} is newer than the version table; its nvcc has the archs {}",
                             version.str(), join(to_strings(series.gpus()), " ")));
  table.cuda[version] = series;
}

}  // namespace

void learn_version(Table& table, const NewerVersion& missing, const FetchRules& rules) try {
  const Version series = missing.version.series();
  Needs needs{.cpu = host_cpu()};
  Table assumed = table;
  if (missing.is_torch) {
    needs.torch =
        missing.version.size() > 2 ? missing.version : Version::parse(series.str() + ".0");
  } else {
    needs.cuda = series;
    assumed.cuda[series] = table.cuda.at(table.last_cuda);
  }
  Store store(toolchain_home(), {.offline = rules.offline});
  const Toolchain toolchain =
      PinnedToolchains(store, assumed, rules.project, rules.locked).provide(needs);
  if (missing.is_torch) return add_newer_torch(table, *needs.torch, toolchain.framework.tree.dir);
  add_newer_cuda(table, series, *toolchain.cuda);
} catch (const PinMismatch&) {
  throw;
} catch (const Error& error) {
  throw InputError(
      fmt::format("{}, and its package cannot be read: {}", missing.what(), error.what()),
      missing.hint());
}

void learn_active_torch(Table& table, const HostFacts& active) {
  if (active.torch && active.torch->series() > table.last_torch &&
      !table.torch.contains(active.torch->series()))
    add_newer_torch(table, *active.torch, active.torch_dir);
}

}  // namespace km
