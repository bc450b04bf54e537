#include "toolchain/table.hpp"

#include "base/embedded.hpp"
#include "base/error.hpp"
#include "base/machine.hpp"
#include "base/process.hpp"
#include "formats/cutlass.hpp"
#include "formats/variant.hpp"

namespace km {
namespace {

fs::path user_table() {
  const std::string named = get_env("KERNMILL_TOOLCHAINS");
  return named.empty() ? config_path("toolchains.toml") : fs::path(named);
}

Version series_of(const Value& entry) {
  const auto version = Version::parse(entry.key());
  if (!version || version->size() != 2) {
    entry.fail("is not named by a major and a minor version",
               R"(write the key in quotes, as "2.16")");
  }
  return *version;
}

template <class Series>
const Series& find_series(const std::map<Version, Series>& known, const Version& version,
                          std::string_view name, const Version& last) {
  if (const auto found = known.find(version.series()); found != known.end()) return found->second;
  Strings versions;
  for (const auto& entry : known) versions.push_back(entry.first.str());
  const InputError error(
      fmt::format("{} {} is not in the version table", name, version.str()),
      fmt::format("choose from {}, or add a [{}.\"{}\"] entry to {}", join(versions, ", "),
                  lower(name), version.series().str(), user_table().string()));
  if (version.series() > last) throw NewerVersion(error, name == "Torch", version);
  throw InputError(error);
}

TorchSeries read_torch(const Value& entry) {
  entry.allow_only(
      {"release", "standard", "cuda", "cuda-cpus", "python", "cxx98-cpus", "cxx11-cuda"});
  const Value cpus = entry.find("cuda-cpus");
  TorchSeries series{.release = entry.find("release").optional_version().value_or(
                         *Version::parse(entry.key() + ".0")),
                     .cuda = entry.require("cuda", "[\"13.0\"]").versions(),
                     .cuda_cpus = cpus ? cpus.choices(known_cpus()) : known_cpus(),
                     .cxx98_cpus = entry.find("cxx98-cpus").choices(known_cpus()),
                     .cxx11_cuda = entry.find("cxx11-cuda").optional_version()};
  if (const Value standard = entry.find("standard"))
    series.standard = static_cast<int>(standard.integer());
  for (const Value& item : entry.find("python").items()) {
    for (const std::string& word : split(item.string(), " ")) {
      const auto python = PythonVersion::parse(word);
      if (!python) item.fail("is not a version of Python", R"(write it like "3.12" or "3.14t")");
      series.python.push_back(*python);
    }
  }
  return series;
}

CudaSeries read_cuda(const Value& entry) {
  entry.allow_only({"max-gcc", "archs", "other-archs", "packages", "gcc", "archives"});
  for (const Value& item : entry.find("archives").items()) {
    if (split(item.string(), "=").size() != 2)
      item.fail("does not name an archive", R"(write it like "cuda_nvcc=11.8.89")");
  }
  return {.max_gcc = static_cast<int>(entry.require("max-gcc", "15").integer()),
          .archs = merge_archs(entry.require("archs", R"(["8.0", "9.0+PTX"])").archs()),
          .other_archs = entry.find("other-archs").archs(),
          .packages = entry.find("packages").strings(),
          .families = series_of(entry) >= Version(12, 9),
          .gcc = entry.find("gcc").optional_version(),
          .archives = entry.find("archives").strings()};
}

CutlassRelease read_cutlass(const Value& entry) {
  entry.allow_only({"version", "wheel", "archive"});
  return {entry.require("version", "\"4.0.0\"").version().str(), entry.find("wheel").string_or(""),
          entry.find("archive").string_or("")};
}

}  // namespace

bool TorchSeries::has_cxx98(const std::string& cpu, const std::optional<Version>& toolkit) const {
  return contains(cxx98_cpus, cpu) && (!cxx11_cuda || toolkit < cxx11_cuda);
}

std::optional<Version> CutlassRelease::series() const {
  const auto version = Version::parse(revision);
  return version ? std::optional(version->series()) : std::nullopt;
}

Archs CudaSeries::gpus() const {
  Archs all = archs;
  append(all, other_archs);
  for (Arch& arch : all) arch = {arch.number};
  return merge_archs(all);
}

bool CudaSeries::supports(const Arch& arch) const {
  return contains(gpus(), Arch{arch.number}) && (arch.suffix != 'f' || families);
}

CudaSeries CudaSeries::adapted_to(const Archs& gpus) const {
  CudaSeries series = *this;
  series.archs = series.other_archs = {};
  for (const Arch& gpu : merge_archs(gpus)) {
    const bool other = std::ranges::count(other_archs, gpu.number, &Arch::number) > 0;
    (other ? series.other_archs : series.archs).push_back(gpu);
  }
  if (!series.archs.empty()) series.archs.back().ptx = true;
  return series;
}

void Table::merge(const Value& document) {
  if (const Value version = document.find("version"); version && version.integer() != 1) {
    version.fail("is not 1, the format that this kernmill reads", "upgrade kernmill");
  }
  document.allow_only({"version", "defaults", "torch", "cuda", "cutlass"});
  const Value defaults = document.find("defaults");
  defaults.allow_only({"torch", "gcc", "cross-gcc", "tvm-ffi", "tvm-ffi-cuda", "python",
                       "cuda-packages", "unused-packages", "cuda-archives", "cutlass-archives"});
  if (const Value v = defaults.find("torch")) default_torch = v.versions();
  if (const Value v = defaults.find("gcc")) gcc = v.version();
  if (const Value v = defaults.find("cross-gcc")) cross_gcc = v.version();
  if (const Value v = defaults.find("tvm-ffi")) tvm_ffi = v.version();
  if (const Value v = defaults.find("tvm-ffi-cuda")) {
    tvm_ffi_cuda = v.versions();
    if (tvm_ffi_cuda.empty()) v.fail("is empty", "name a CUDA version, or drop the key");
  }
  if (const Value v = defaults.find("python")) python = v.version();
  if (const Value v = defaults.find("cuda-packages")) cuda_packages = v.strings();
  if (const Value v = defaults.find("unused-packages")) unused_packages = v.strings();
  if (const Value v = defaults.find("cuda-archives")) cuda_archives = v.string();
  if (const Value v = defaults.find("cutlass-archives")) cutlass_archives = v.string();
  for (const Value& entry : document.find("torch").entries()) {
    const Version series = series_of(entry);
    torch[series] = read_torch(entry);
  }
  for (const Value& entry : document.find("cuda").entries()) {
    const Version series = series_of(entry);
    cuda[series] = read_cuda(entry);
  }
  for (const Value& entry : document.find("cutlass").entries()) {
    cutlass[entry.key()] = read_cutlass(entry);
  }
}

const TorchSeries& Table::torch_series(const Version& version) const {
  return find_series(torch, version, "Torch", last_torch);
}

const CudaSeries& Table::cuda_series(const Version& version) const {
  return find_series(cuda, version, "CUDA", last_cuda);
}

Version Table::torch_release(const Version& version) const {
  const TorchSeries& series = torch_series(version);
  return version.size() > 2 ? version : series.release;
}

const Version& Table::gcc_for(const std::string& cpu, const std::optional<Version>& toolkit) const {
  if (cpu != host_cpu()) return cross_gcc;
  return toolkit && cuda_series(*toolkit).gcc ? *cuda_series(*toolkit).gcc : gcc;
}

CutlassRelease Table::cutlass_release(const std::string& name) const {
  CutlassRelease release =
      cutlass.contains(name) ? cutlass.at(name) : CutlassRelease{cutlass_revision(name)};
  // One version has one source, as it has one pin.
  for (const auto& [other, known] : cutlass) {
    if (!cutlass.contains(name) && known.revision == release.revision) release = known;
  }
  if (release.wheel.empty() && release.archive.empty()) {
    release.archive = fmt::format("{}/{}{}.tar.gz", cutlass_archives,
                                  release.series() ? "refs/tags/v" : "", release.revision);
  }
  return release;
}

Table builtin_table() {
  Table table;
  table.merge(parse_toml(embedded("toolchains.toml"), "data/toolchains.toml"));
  table.last_torch = table.torch.rbegin()->first;
  table.last_cuda = table.cuda.rbegin()->first;
  return table;
}

Table load_table(const fs::path& project_file) {
  Table table = builtin_table();
  if (is_file(user_table()) || !get_env("KERNMILL_TOOLCHAINS").empty()) {
    table.merge(read_toml(user_table()));
  }
  if (!project_file.empty()) table.merge(read_toml(project_file));
  return table;
}

}  // namespace km
