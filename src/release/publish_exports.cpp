#include "release/publish_exports.hpp"

#include "compat/claims.hpp"
#include "pipeline/settings.hpp"
#include "release/ci_platforms.hpp"

namespace km {
namespace {

// `compute` is like "cu128" or "metal".
bool flags_admit(const Claims& claims, const std::string& name, const std::string& compute,
                 const MatrixOptions& matrix) {
  const auto cuda = parse_cuda_version(compute);
  const std::string backend =
      cuda ? "cuda" : compute.substr(0, compute.find_first_of("0123456789"));
  const bool exported = is_one_of(claims.os, {"windows", "darwin"}) ||
                        (claims.os == "linux" && is_one_of(backend, {"rocm", "xpu"}));
  const Axes axes = parse_axes(matrix);
  const auto admits = [](const auto& asked, const auto& value) {
    return asked.empty() || contains(asked, value);
  };
  const auto has_torch = [&](const Version& asked) {
    return contains(claims.torch, asked.series());
  };
  return exported && !matrix.local && admits(axes.backends, backend) &&
         admits(axes.cpus, claims.cpu) && (!cuda || admits(axes.cuda, *cuda)) &&
         admits(split_values(matrix.variants), name) &&
         (claims.torch.empty() || axes.torch.empty() || std::ranges::any_of(axes.torch, has_torch));
}

// Like "cuda on windows".
std::string export_name(const std::string& backend, const std::string& cpu, const std::string& os) {
  return fmt::format("{} on {}{}", backend, os,
                     os == "windows" && cpu == "aarch64" ? "-arm64" : "");
}

Strings unbuilt_exports(const PlannedProject& planned, const MatrixOptions& matrix,
                        const Strings& built) {
  if (matrix.local || matrix.toolchain == "host" || !split_values(matrix.variants).empty())
    return {};
  const Axes axes = parse_axes(matrix);
  Strings missing;
  for (const auto& [job, cells] : platform_cells(planned, {})) {
    const ExportPlatform& platform = export_platform(job);
    if (!axes.cpus.empty() && !contains(axes.cpus, platform.cpu)) continue;
    for (const PlatformCell& cell : cells) {
      const std::string name = export_name(cell.backend, platform.cpu, platform.os);
      if ((axes.backends.empty() || contains(axes.backends, cell.backend)) &&
          !contains(built, name))
        append_new(missing, {name});
    }
  }
  return missing;
}

}  // namespace

bool is_wanted_export(const DistFile& file, const MatrixOptions& matrix) {
  Claims claims = wheel_claims(*file.wheel, {});
  if (const auto named = variant_claims(file.variant + "-x86_64-linux"))
    claims.torch = named->torch;
  return flags_admit(claims, file.variant, backend_of_variant(file.variant), matrix);
}

bool is_wanted_export(const HubVariant& variant, const MatrixOptions& matrix) {
  const auto claims = variant_claims(variant.name);
  return claims && !claims->compute.empty() &&
         flags_admit(*claims, variant.name, claims->compute, matrix);
}

Strings missing_exports(const PlannedProject& planned, const MatrixOptions& matrix,
                        const std::vector<HubVariant>& variants) {
  Strings built;
  for (const HubVariant& variant : variants) {
    if (const auto claims = variant_claims(variant.name))
      built.push_back(export_name(claims->backend, claims->cpu, claims->os));
  }
  return unbuilt_exports(planned, matrix, built);
}

Strings missing_exports(const PlannedProject& planned, const MatrixOptions& matrix,
                        const std::vector<DistFile>& wheels) {
  Strings built;
  for (const DistFile& file : wheels) {
    const std::string compute = backend_of_variant(file.variant);
    const Claims claims = wheel_claims(*file.wheel, {});
    built.push_back(
        export_name(parse_cuda_version(compute) ? "cuda" : compute, claims.cpu, claims.os));
  }
  return unbuilt_exports(planned, matrix, built);
}

}  // namespace km
