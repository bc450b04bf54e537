#include "audit/report.hpp"

#include "audit/checks.hpp"
#include "base/utf8.hpp"
#include "formats/gpu_support.hpp"

namespace km {
namespace {

constexpr size_t kFilesShown = 10;

std::string shown(std::string_view text) { return printable(text, 2000); }

const char* severity_name(Severity severity) {
  return severity == Severity::error ? "error" : "warning";
}

std::string policy_name(const std::optional<Version>& glibc) {
  return glibc ? fmt::format("manylinux_{}_{}", glibc->major(), glibc->minor()) : "";
}

Value use_json(const InterfaceUse& use) {
  return Value::table()
      .set("used", use.used)
      .set("stable", use.stable())
      .set("since", version_json(use.stable() ? std::optional(use.since) : std::nullopt));
}

Value sizes_json(const std::map<std::string, uint64_t>& bytes_by_arch) {
  Value sizes = Value::table();
  for (const auto& [arch, bytes] : bytes_by_arch) sizes.set(arch, bytes);
  return sizes;
}

Value claims_json(const Claims& claims) {
  return Value::table()
      .set("os", text_or_null(claims.os))
      .set("cpu", text_or_null(claims.cpu))
      .set("policy", text_or_null(policy_name(claims.glibc)))
      .set("python", text_or_null(claims.python ? claims.python->tag : ""))
      .set("backend", text_or_null(claims.backend))
      .set("cuda", version_json(claims.cuda))
      .set("archs", claims.archs ? Value(to_strings(*claims.archs)) : Value())
      .set("torch", to_strings(claims.torch))
      .set("torch_range", claims.torch_range ? Value(claims.torch_range->str()) : Value())
      .set("torch_stable_abi", version_json(claims.stable_abi));
}

Value binary_json(const Binary& binary) {
  Value fatbins = Value::list();
  for (const auto& [shape, group] : binary.device.groups) {
    Strings ptx;
    for (const PtxCode& code : shape.ptx) append_new(ptx, {code.arch.str()});
    fatbins.push(Value::table()
                     .set("count", group.count)
                     .set("machine_code", to_strings(shape.machine_code))
                     .set("ptx", ptx)
                     .set("has_kernels", group.has_kernels()));
  }
  return Value::table()
      .set("path", binary.path)
      .set("bytes", binary.size)
      .set("os", binary.os)
      .set("macos", version_json(binary.min_macos))
      .set("cpu", binary.cpu)
      .set("needs", binary.elf.needed)
      .set("archs", to_strings(binary.device.archs()))
      .set("cuda", version_json(binary.device.toolkit))
      .set("fatbins", fatbins)
      .set("bytes_by_arch", sizes_json(binary.device.bytes));
}

// Whether the driver must compile some kernel's PTX first.
bool needs_jit(const Artifact& artifact, const Arch& gpu) {
  for (const Binary& binary : artifact.binaries) {
    for (const auto& [shape, group] : binary.device.groups) {
      const auto runs = [&](const Arch& code) { return machine_code_runs(code, gpu); };
      if (group.has_kernels() && std::ranges::none_of(shape.machine_code, runs)) return true;
    }
  }
  return false;
}

std::string gpu_verdict(const AuditReport& report) {
  const AuditOptions& options = report.options;
  if (report.facts.bytes_by_arch.empty()) return "holds no device code";
  std::string where =
      options.machine.gpus.empty() ? "" : " on " + join(to_strings(options.machine.gpus), ", ");
  if (options.machine.driver) where += fmt::format(" with driver {}", *options.machine.driver);
  if (std::ranges::count(report.findings, "driver-unknown", &Finding::code) > 0)
    return "is not known to run" + where;
  if (!report.runs_on_gpus()) return "will not run" + where;
  const bool jit = std::ranges::any_of(options.machine.gpus,
                                       [&](auto& gpu) { return needs_jit(report.artifact, gpu); });
  return "will run" + where + (jit ? ", once the driver has compiled its PTX" : "");
}

Strings fact_rows(const AuditReport& report) {
  const auto& [glibc, python, torch, bytes_by_arch] = report.facts;
  Strings rows;
  const auto row = [&](const char* title, const std::string& text) {
    rows.push_back(fmt::format("  {:<10}{}", title, shown(text)));
  };
  const auto& binaries = report.artifact.binaries;
  if (std::ranges::count(binaries, "linux", &Binary::os) > 0)
    row("system", glibc ? "meets " + policy_name(glibc) : "meets no manylinux policy");
  if (python.used)
    row("Python", python.stable() ? "stable ABI of " + python.since.str() + " and later"
                                  : "the full API of one version");
  if (torch.used)
    row("Torch", torch.stable() ? "stable ABI of " + torch.since.str() + " and later"
                                : "the C++ interface of one version");
  if (!report.checked_against.empty())
    row("imports", "looked up in " + join(report.checked_against, ", "));
  if (!bytes_by_arch.empty()) row("archs", sizes_text(bytes_by_arch));
  if (!report.options.machine.gpus.empty() || report.options.machine.driver)
    row("GPU", gpu_verdict(report));

  std::vector<const Binary*> largest;
  for (const Binary& binary : binaries) largest.push_back(&binary);
  std::ranges::stable_sort(largest, std::greater(), &Binary::size);
  for (size_t i = 0; i < std::min(largest.size(), kFilesShown); ++i) {
    const Archs archs = largest[i]->device.archs();
    row(i == 0 ? "files" : "",
        fmt::format("{}  {}{}", largest[i]->path, format_size(largest[i]->size),
                    archs.empty() ? "" : "  " + join(to_strings(archs), " ")));
  }
  if (largest.size() > kFilesShown)
    row("", fmt::format("and {} smaller", largest.size() - kFilesShown));
  return rows;
}

}  // namespace

std::string sizes_text(const std::map<std::string, uint64_t>& bytes_by_arch) {
  std::vector<std::pair<std::string, uint64_t>> sizes(bytes_by_arch.begin(), bytes_by_arch.end());
  std::ranges::stable_sort(sizes, {}, [](const auto& size) {
    return std::pair(!size.first.starts_with("sm"),
                     Arch::parse(size.first.substr(size.first.find('_') + 1)));
  });
  Strings parts;
  for (const auto& [arch, bytes] : sizes) parts.push_back(arch + " " + format_size(bytes));
  return join(parts, ", ");
}

std::string finding_text(const Finding& finding, const Artifact& artifact) {
  const std::string subject =
      finding.file.empty() ? fmt::format("the {}", artifact.kind_name()) : finding.file;
  std::string text = fmt::format("{}[{}]: {} {}\n", severity_name(finding.severity()), finding.code,
                                 shown(subject), shown(finding.message));
  for (const std::string& line : finding.evidence) text += "    " + shown(line) + "\n";
  return text + "  fix: " + shown(finding.fix) + "\n";
}

Value finding_json(const Finding& finding, const Artifact& artifact) {
  return Value::table()
      .set("code", finding.code)
      .set("severity", severity_name(finding.severity()))
      .set("artifact", artifact.path.string())
      .set("file", text_or_null(finding.file))
      .set("message", finding.message)
      .set("evidence", finding.evidence)
      .set("fix", finding.fix);
}

std::string report_text(const AuditReport& report) {
  const Artifact& artifact = report.artifact;
  Strings rows{fmt::format("{}: {}, {}", shown(display_path(artifact.path)), artifact.kind_name(),
                           format_size(artifact.size))};
  append(rows, fact_rows(report));
  std::string text = join(rows, "\n") + "\n";
  // Findings that differ only by their file are shown once.
  std::map<std::string, Strings> files;
  Findings distinct;
  const auto key = [](const Finding& finding) {
    return finding.code + finding.message + join(finding.evidence, "\n");
  };
  for (const Finding& finding : report.findings) {
    const auto [entry, first] = files.try_emplace(key(finding));
    first ? distinct.push_back(finding) : entry->second.push_back(shown(finding.file));
  }
  for (const Finding& finding : distinct) {
    text += "\n" + finding_text(finding, artifact);
    if (const Strings& others = files[key(finding)]; !others.empty())
      text += "  the same: " + join(few(others), ", ") + "\n";
  }
  return text;
}

Value report_json(const AuditReport& report) {
  const Artifact& artifact = report.artifact;
  Value files = Value::list();
  for (const Binary& binary : artifact.binaries) files.push(binary_json(binary));
  const bool asked = !report.options.machine.gpus.empty() || report.options.machine.driver;
  return Value::table()
      .set("path", artifact.path.string())
      .set("kind", artifact.kind_name())
      .set("ok", report.passed())
      .set("bytes", artifact.size)
      .set("claims", claims_json(artifact.claims))
      .set("lowest_policy", text_or_null(policy_name(report.facts.glibc)))
      .set("python", use_json(report.facts.python))
      .set("torch", use_json(report.facts.torch))
      .set("checked_against", report.checked_against)
      .set("runs_on_gpu", asked ? Value(report.runs_on_gpus()) : Value())
      .set("bytes_by_arch", sizes_json(report.facts.bytes_by_arch))
      .set("files", files);
}

}  // namespace km
