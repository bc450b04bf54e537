#include "pipeline/wheel_build.hpp"

#include "base/archive.hpp"
#include "base/error.hpp"
#include "pipeline/settings.hpp"
#include "pipeline/wheel_packing.hpp"
#include "pipeline/wheel_prebuilt.hpp"
#include "pipeline/wheel_settings.hpp"

namespace km {
namespace {

std::vector<const WheelPlan*> distinct_wheels(const std::vector<ProjectWheels>& projects) {
  std::vector<const WheelPlan*> distinct;
  for (const ProjectWheels& project : projects) {
    for (const WheelPlan& wheel : project.wheels) {
      const auto same = std::ranges::find(distinct, wheel.path(), &WheelPlan::path);
      if (same == distinct.end()) {
        distinct.push_back(&wheel);
      } else if ((*same)->cell->project != wheel.cell->project) {
        throw InputError(fmt::format("two projects would write {}", display_path(wheel.path())),
                         "build them one at a time, each with its own --out");
      }
    }
  }
  return distinct;
}

void require_one(const std::vector<const WheelPlan*>& wheels, const char* flag) {
  if (wheels.size() == 1) return;
  Strings names;
  for (const WheelPlan* wheel : wheels) names.push_back(wheel->cell->name());
  throw InputError(fmt::format("{} is for one wheel, and there are {}: {}", flag, wheels.size(),
                               join(names, ", ")),
                   "choose one with --local, --variant or the other matrix flags");
}

// For the modes that compile nothing.
void show(const Value& wheels, const Strings& paths, const BuildRun& run, bool json) {
  print(json ? to_json(Value::table()
                           .set("format", 1)
                           .set("wheels", wheels)
                           .set("left_out", left_out_json(run.projects())))
             : join(paths, "\n"));
}

}  // namespace

int build_wheels(const CellOptions& options, WheelOptions own) {
  own.editable = options.build.editable;
  if (!own.prebuilt.empty()) return pack_prebuilt(options, own);
  CellOptions cells = options;
  cells.matrix.one_wheel = own.editable || own.metadata_only;
  BuildRun run(std::move(cells), Product::wheels);
  // A shard packs nothing, so its machine need not know the version.
  if (!options.build.shard.empty() && !own.dry_run && !own.metadata_only)
    return run.run("wheel", {});
  std::vector<ProjectWheels> projects;
  for (const PlannedProject& planned : run.projects()) {
    projects.push_back(plan_wheels(planned, own));
  }
  const auto wheels = distinct_wheels(projects);
  fixed_build_time();  // for its error, before anything is compiled
  if (options.build.editable) require_one(wheels, "--editable");
  for (const ProjectWheels& project : projects) {
    if (!own.metadata_only) check_packing_settings(project);
  }
  if (own.dry_run) {
    Value list = Value::list();
    Strings paths;
    for (const WheelPlan* plan : wheels) {
      list.push(wheel_json(*plan));
      paths.push_back(display_path(plan->path()));
    }
    show(list, paths, run, options.matrix.json);
    return 0;
  }
  if (own.metadata_only) {
    require_one(wheels, "--metadata-only");
    const ProjectWheels& project = *std::ranges::find_if(
        projects, [](const ProjectWheels& some) { return !some.wheels.empty(); });
    const fs::path dir = write_dist_info(project.distribution, wheels[0]->metadata, project.out);
    write_file(dir / "WHEEL", wheel_file_text(wheels[0]->name));
    show(Value::list().push(wheel_json(*wheels[0]).set("path", dir.string())), {display_path(dir)},
         run, options.matrix.json);
    return 0;
  }
  auto planned = run.projects().begin();
  for (ProjectWheels& project : projects) prepare_packing(project, planned++->project);
  const PackingOptions packing{options.build.editable, options.build.keep_going, run.jobs()};
  return run.run("wheel", [&](const std::vector<BuiltCell>& built, FileDigests& digests) {
    return pack_wheels(projects, built, packing, digests);
  });
}

}  // namespace km
