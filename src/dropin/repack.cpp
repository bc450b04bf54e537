#include "dropin/repack.hpp"

#include "audit/report.hpp"
#include "audit/runtime_source.hpp"
#include "base/console.hpp"
#include "base/hash.hpp"
#include "compat/claims.hpp"
#include "formats/cuda_libraries.hpp"
#include "package/retag.hpp"
#include "pipeline/wheel_demands.hpp"
#include "pipeline/wheel_record.hpp"
#include "pypack/pep508.hpp"

namespace km {
namespace {

// Like "cu130torch2.11", after the project's own.
std::string label_for(const Cell& cell, const StagedWheel& staged, const std::string& own) {
  if (staged.binaries().empty()) return own;
  std::string label = cell.variant.compute_name();
  if (staged.uses_torch() && cell.needs.torch) {
    label += "torch" + cell.needs.torch->series().str();
    if (cell.variant.version < Version(2, 7))
      label += cell.variant.cxx98 ? "cxx11abifalse" : "cxx11abitrue";
  } else if (!cell.needs.cuda) {
    return own;
  }
  return own.empty() || own == label ? label : own + "." + label;
}

// As -frecord-gcc-switches leaves it, which spells out what `native` means.
bool holds_record_of(const StagedWheel& staged, const std::string& flag) {
  return std::ranges::any_of(staged.binaries(), [&](const Binary& binary) {
    const MappedFile file(staged.dir() / binary.path);
    return has(file.bytes(), ".GCC.command.line") &&
           (has(flag, "native") || has(file.bytes(), flag));
  });
}

std::string platform_for(const StagedWheel& staged, const Ledger& ledger, const Cell& cell,
                         const RepackOptions& options) {
  std::vector<WideCode> code;
  for (const Event event : {Event::cpu, Event::cpu_of_probe}) {
    for (const auto& [flag, source] : ledger.of(event)) {
      if (event == Event::cpu || holds_record_of(staged, flag))
        code.push_back({source, flag, contains(options.allow, "manylinux-isa")});
    }
  }
  Strings said;
  return true_platform(code, cell.needs.cpu, options.platform, options.platform_named,
                       "pass `--allow manylinux-isa`", said) +
         "_" + cell.needs.cpu;
}

// Newer headers give code that crashes an older Python, whatever Py_LIMITED_API says: from 3.12 on,
// `Py_RETURN_NONE` counts no reference.
Strings python_tags_for(const WheelName& own, const Cell& cell) {
  const auto claim = wheel_claims(own, {}).python;
  if (!claim || claim->abi != PythonClaim::Abi::stable || !cell.python ||
      claim->version >= cell.python->number)
    return {};
  return {"cp" + cell.python->number.compact()};
}

std::string digest_of_contents(const ZipReader& zip) {
  Strings parts;
  for (const ZipMember& member : zip.members())
    parts.push_back(fmt::format("{} {} {}", member.name, member.size, member.crc));
  std::ranges::sort(parts);
  return sha256_parts(parts);
}

Strings added_requirements(const Cell& cell, const StagedWheel& staged, bool pinned,
                           const CoreMetadata& metadata) {
  Strings added = staged.uses_torch() ? requirements_of(cell) : Strings{};
  Strings named;
  for (const std::string& text : metadata.get_all("Requires-Dist")) {
    const auto own = Requirement::parse(text);
    if (!own || own->marker) continue;
    named.push_back(canonical_name(own->name));
  }
  if (!pinned || !cell.needs.cuda) return added;
  for (const std::string& name : staged.cuda_libraries()) {
    const CudaLibrary& library = *cuda_library(name);
    if (library.of_driver() || (staged.uses_torch() && library.with_torch) ||
        std::ranges::any_of(named, [&](const std::string& package) {
          return package == library.wheel(cell.needs.cuda->major()) || package == "cuda-toolkit";
        }))
      continue;
    append_new(added, {library.requirement(cell.needs.cuda->major())});
  }
  return added;
}

// Under the wheel's new name, and without those that are written anew.
std::vector<WheelEntry> entries_of(const StagedWheel& staged, const Retagging& plan) {
  std::vector<WheelEntry> entries;
  for (const std::string& member : list_files(staged.dir())) {
    const fs::path file = staged.dir() / member;
    const std::string top = member.substr(0, member.find('/'));
    const std::string rest = member.substr(top.size());
    const bool info = top == plan.dist_info;
    if (info && (is_one_of(rest, {"/METADATA", "/WHEEL"}) || rest.starts_with("/RECORD"))) continue;
    const bool data = top.ends_with(".data") && !rest.empty();
    entries.push_back({.name = (info   ? plan.to.dist_info()
                                : data ? plan.to.stem() + ".data"
                                       : top) +
                               rest,
                       .source = file,
                       .executable = (fs::status(file).permissions() & fs::perms::owner_exec) !=
                                     fs::perms::none});
  }
  return entries;
}

AuditReport audit_repacked(const fs::path& file, const Cell& cell, const Toolchain& toolchain,
                           const Findings& of_build, Strings allow) {
  Artifact artifact = open_artifact(file, {file.parent_path()});
  artifact.path = file.filename();
  append(artifact.findings, of_build);
  std::vector<Runtime> runtimes(1);
  add_toolchain(runtimes[0], toolchain, cell.needs);
  // Whether PyPI would take it is a question for the day of publishing.
  append(allow, {"pypi-version", "pypi-platform", "pypi-size"});
  AuditReport report = audit(std::move(artifact), runtimes, {.allow = allow});
  // No entry of `allow` makes a tag true.
  for (const Finding& fault : check_tags(report.artifact)) {
    if (contains(allow, fault.code)) report.findings.push_back(fault);
  }
  return report;
}

}  // namespace

Repacked repack(const BackendResult& built, const Cell& cell, const Toolchain& toolchain,
                const fs::path& dir, const RepackOptions& options) {
  const ZipReader zip(built.wheel);
  const WheelName own = plan_retagging(zip, {}).from;
  StagedWheel staged(built.wheel, dir / "stage");
  const Findings of_build = check_build(staged, built, options.expected);
  staged.bundle_openmp(fs::path(toolchain.gcc.tree.dir) / toolchain.gcc.cc,
                       escaped_name(own.name) + ".libs");
  staged.set_search_paths(cell.needs.cuda);

  const bool native = !staged.binaries().empty();
  const Retagging plan = plan_retagging(
      zip,
      {.python = python_tags_for(own, cell),
       .platform = native ? Strings{platform_for(staged, built.ledger, cell, options)} : Strings{},
       .local_version = label_for(cell, staged, own.version.local)});
  WheelPlan wheel{.cell = &cell,
                  .flavor = {cell.variant.backend, cell.needs.cuda, cell.needs.torch},
                  .metadata = {plan.to.version.str()},
                  .name = plan.to};
  std::string metadata = read_file(staged.dir() / plan.dist_info / "METADATA");
  const CoreMetadata declared = CoreMetadata::parse(metadata);
  wheel.requirements = added_requirements(cell, staged, toolchain.pinned(), declared);
  Strings requirements = declared.get_all("Requires-Dist");
  append_new(requirements, wheel.requirements);
  metadata = replace_header(replace_header(metadata, "Version", {wheel.metadata.version}),
                            "Requires-Dist", requirements);

  BuildRecord record = cell_record(cell);
  record.release = own.version.str();
  record.variant = !native ? "" : staged.uses_torch() ? cell.flavor() : cell.variant.compute_name();
  record.targets = {};
  record.archs = to_strings(kernel_archs(staged));
  record.lineage = {.sources = options.sources, .nvcc_variables = cell.flags_digest()};
  record_toolchain(record, toolchain, Store(toolchain_home(), {}).list());

  std::vector<WheelEntry> entries = entries_of(staged, plan);
  const std::string info = plan.to.dist_info() + "/";
  std::erase_if(entries,
                [&](const WheelEntry& entry) { return entry.name == info + kBuildRecord; });
  append(entries, {{.name = info + "METADATA", .text = metadata},
                   {.name = info + kBuildRecord, .text = record.json()}});
  Repacked result{write_wheel(dir, plan.to, std::move(entries), options.threads), Value::table(),
                  Value::list()};

  WheelName as_claimed = plan.to;
  as_claimed.python = own.python;
  result.claimed_name = as_claimed.str();
  result.contents = digest_of_contents(zip);

  const AuditReport report = audit_repacked(result.file, cell, toolchain, of_build, options.allow);
  for (const Finding& finding : report.findings) {
    result.findings.push(finding_json(finding, report.artifact));
    console::print(fmt::format("{}: {}", plan.to.str(), finding_text(finding, report.artifact)));
  }
  result.limits = limits_of(declared.get("Requires-Python"),
                            staged.uses_torch() ? declared.get_all("Requires-Dist") : Strings{});
  result.errors = report.count(Severity::error);
  for (const Value& fact : wheel_json(wheel).entries()) {
    result.facts.set(fact.key(), fact.key() == "archs"     ? Value(record.archs)
                                 : fact.key() == "project" ? Value(declared.get("Name"))
                                                           : fact);
  }
  Strings native_files;
  for (const Binary& binary : report.artifact.binaries) native_files.push_back(binary.path);
  result.facts.set("size", size_t{fs::file_size(result.file)})
      .set("sha256", sha256_file(result.file))
      .set("native_files", native_files);
  return result;
}

}  // namespace km
