#include "pipeline/variant_build.hpp"

#include "base/error.hpp"
#include "package/card.hpp"
#include "package/hub_layout.hpp"
#include "package/own_outputs.hpp"
#include "pipeline/auditing.hpp"
#include "pipeline/build_run.hpp"

namespace km {
namespace {

struct OutputTarget {
  const PlannedProject* planned = nullptr;
  fs::path dir;
  std::optional<std::string> card;
};

void claim_outputs(const OutputTarget& target) {
  for (const Cell& cell : target.planned->matrix.cells) claim_variant(target.dir / cell.name());
  if (target.card) claim_card(target.dir, *target.card);
}

std::map<const Project*, OutputTarget> destinations(const std::list<PlannedProject>& projects,
                                                    const std::string& out) {
  std::map<const Project*, OutputTarget> all;
  for (const PlannedProject& planned : projects) {
    const Project& project = planned.project;
    const fs::path dir =
        fs::weakly_canonical(out.empty()           ? project.root / "build"
                             : projects.size() > 1 ? fs::absolute(out) / project.name
                                                   : fs::absolute(out));
    const bool taken =
        std::ranges::any_of(all, [&](const auto& other) { return other.second.dir == dir; });
    // The rendered card would replace its own template, or the output become a source.
    const bool in_sources =
        dir == project.root || lies_in(dir, project.root / project.python_dir());
    if (taken || in_sources || (fs::exists(dir) && !is_dir(dir))) {
      throw InputError(
          fmt::format("{} cannot take the variants of {}: it {}", dir.string(), project.name,
                      taken        ? "is another project's too"
                      : in_sources ? "holds the project's sources"
                                   : "is a file"),
          "name another folder with --out");
    }
    claim_outputs(all[&project] = {&planned, dir, render_card(project)});
  }
  return all;
}

Delivery write_variants(const std::map<const Project*, OutputTarget>& destinations,
                        const std::vector<BuiltCell>& cells, bool keep_going,
                        FileDigests& digests) {
  Delivery delivery;
  OutputAudit audit(digests);
  bool sound = true;
  std::map<const Project*, OutputFolder> folders;
  std::map<const Project*, std::string> sources;
  for (const BuiltCell& built : cells) {
    const Cell& cell = built.cell();
    const auto& [planned, dir, card] = destinations.at(cell.project);
    delivery.variants.push_back({built.goal, dir / cell.name(), built.ready});
    if (!built.ready) continue;
    OutputFolder& folder = folders.try_emplace(cell.project, dir).first->second;
    const auto [settled, is_new] = sources.try_emplace(cell.project);
    if (is_new) settled->second = built.identity->sources.settled_digest(digests);
    const Lineage lineage{.sources = settled->second,
                          .machine = built.identity->sources.machine_digest(),
                          .nvcc_variables = cell.flags_digest(),
                          .lacks = left_out_of(*planned, cell),
                          .card = card ? sha256(*card) : "",
                          .debug = cell.debug()};
    const fs::path staged = folder.stage(cell.name(), hub_files(built, lineage, digests), digests);
    if (!audit.check(staged, cell.name(), {built.goal}).passed()) {
      folder.discard(cell.name());
      sound = delivery.variants.back().written = false;
    }
    throw_if_interrupted();
  }
  delivery.report.set("audit", audit.findings());
  if (!sound && !keep_going) {
    for (BuiltVariant& variant : delivery.variants) variant.written = false;
    return delivery;
  }
  for (auto& [project, folder] : folders) {
    // Much may have happened there during a long build.
    const OutputTarget& target = destinations.at(project);
    claim_outputs(target);
    put_card(target.dir, target.card);
    folder.commit();
  }
  return delivery;
}

}  // namespace

int build_variants(const CellOptions& options) {
  BuildRun run(options, Product::hub);
  const auto where = destinations(run.projects(), options.build.out);
  return run.run("variant", [&](const std::vector<BuiltCell>& cells, FileDigests& digests) {
    return write_variants(where, cells, options.build.keep_going, digests);
  });
}

}  // namespace km
