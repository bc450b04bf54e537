#include "pipeline/wheel_record.hpp"

#include "base/embedded.hpp"

namespace km {

BuildRecord cell_record(const Cell& cell) {
  BuildRecord record{.builder = std::string(program_version()),
                     .variant = cell.compiled() || cell.python_only() ? cell.flavor() : "",
                     .archs = to_strings(cell.archs())};
  for (const CellBinary& binary : cell.binaries) {
    if (!binary.spec->in_variant && !binary.spec->is_static)
      record.targets.push_back(binary.spec->name);
  }
  return record;
}

void record_toolchain(BuildRecord& record, const Toolchain& toolchain,
                      const std::vector<Installed>& installed) {
  for (const Tree& tree : toolchain.trees()) {
    if (tree.name.empty()) continue;
    const auto pinned = std::ranges::find_if(
        installed, [&](const Installed& some) { return some.tree.seal == tree.seal; });
    record.toolchains[tree.seal.empty() ? tree.name : tree.name + "@" + tree.seal] =
        pinned == installed.end() ? Value::table() : pin_json(pinned->pin);
  }
}

WheelEntry WheelRecorder::entry(const ProjectWheels& project, const WheelPlan& wheel,
                                const BuiltCell& built, const Strings& made, FileDigests& digests) {
  BuildRecord record = cell_record(built.cell());
  record.release = project.release.version;
  record.unstated = wheel.unstated;
  record.commit = project.release.commit;
  const auto [dirty, is_new] = dirty_.try_emplace(project.distribution.root);
  if (is_new && !record.commit.empty()) {
    dirty->second = has_changes(project.distribution) || project.sources.edited_outside() ||
                    !std::ranges::includes(made, untracked_among(project.sources.files()));
  }
  record.lineage = {.sources = project.sources.settled_digest(digests, made),
                    .machine = project.sources.machine_digest(),
                    .nvcc_variables = built.cell().flags_digest(),
                    .description = project.description,
                    .made = made,
                    .lacks = wheel.lacks,
                    .debug = built.cell().debug()};
  record.dirty = dirty->second || built.identity->dirty;
  if (!installed_) installed_ = Store(toolchain_home(), {}).list();
  for (const BuiltBinary& binary : built.binaries)
    record_toolchain(record, binary.goal->toolchain, *installed_);
  return {.name = fmt::format("{}/{}", wheel.name.dist_info(), kBuildRecord),
          .text = record.json()};
}

}  // namespace km
