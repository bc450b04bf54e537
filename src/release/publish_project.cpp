#include "release/publish_project.hpp"

#include <unistd.h>

#include <cstdio>

#include "base/console.hpp"
#include "pipeline/settings.hpp"
#include "pipeline/variant_build.hpp"
#include "pipeline/wheel_build.hpp"
#include "pipeline/wheel_record.hpp"
#include "project/source_tree.hpp"
#include "project/version_rules.hpp"
#include "publish/github.hpp"
#include "pypack/core_metadata.hpp"
#include "pypack/pep508.hpp"
#include "release/ci_platforms.hpp"
#include "release/publish_exports.hpp"
#include "release/publish_files.hpp"

namespace km {
namespace {

DistFile planned_file(const WheelPlan& plan) {
  DistFile file = DistFile::named(plan.path()).value();
  file.variant = cell_record(*plan.cell).variant;
  return file;
}

// Only the build shows whether a library uses Python, and flags of `wheel` choose the policy.
bool is_of_cell(const DistFile& file, const WheelPlan& plan, bool tag_each_python) {
  const Cell& cell = *plan.cell;
  if (!file.wheel || file.wheel->version.str() != plan.name.version.str()) return false;
  if (cell.python_only()) return file.wheel->platform[0] == "any" && file.variant == cell.flavor();
  if (!cell.compiled()) return true;
  WheelName widest = plan.name;
  set_python_tags(widest, cell, tag_each_python, false);
  const auto tagged = [&](const WheelName& name) {
    return file.wheel->python == name.python && file.wheel->abi == name.abi;
  };
  return is_one_of(file.variant, {"", cell.flavor()}) && (tagged(plan.name) || tagged(widest)) &&
         file.wheel->platform[0].ends_with(cell.needs.cpu) && has(file.wheel->platform[0], "linux");
}

// Empty if a wheel of the cell has all that the cell has.
std::string shortfall(const DistFile& file, const WheelPlan& plan) {
  if (!file.record) return {};
  const BuildRecord wanted = cell_record(*plan.cell);
  const auto differ = [](const char* noun, const Strings& had, const Strings& due) {
    return fmt::format("has the {} {}, not {}", noun, had.empty() ? "none" : join(had, ", "),
                       due.empty() ? "none" : join(due, ", "));
  };
  if (file.record->targets != wanted.targets)
    return differ("targets", file.record->targets, wanted.targets);
  if (file.record->archs != wanted.archs) return differ("archs", file.record->archs, wanted.archs);
  Strings lacks = file.record->lineage.lacks;
  std::erase_if(lacks, [&](const std::string& part) { return contains(plan.lacks, part); });
  if (!lacks.empty()) return "is built without " + join(lacks, ", ");
  // --local ties it to one patch release of Torch.
  const Strings had = CoreMetadata::parse(file.metadata).get_all("Requires-Dist");
  const Strings due = CoreMetadata::parse(plan.metadata.dist_info[0].text).get_all("Requires-Dist");
  return had == due ? "" : differ("requirements", had, due);
}

// While it lives, what is printed goes to stderr.
class StdoutAside {
 public:
  StdoutAside() : saved_(dup(STDOUT_FILENO)) { dup2(STDERR_FILENO, STDOUT_FILENO); }
  StdoutAside(const StdoutAside&) = delete;
  StdoutAside& operator=(const StdoutAside&) = delete;
  ~StdoutAside() {
    std::fflush(stdout);
    dup2(saved_.get(), STDOUT_FILENO);
  }

 private:
  Fd saved_;
};

}  // namespace

ProjectSource::ProjectSource(const PublishOptions& options, const PublishSettings& settings)
    : options_(options), settings_(settings) {
  const Strings& dirs = options.matrix.dirs;
  matrix_ = for_release(options.matrix, project_root(dirs.empty() ? "." : dirs[0]));
  if (contains(settings.to, "hub")) {
    planned_ = plan_projects(matrix_, Product::hub);
    hub_matrix_ = &planned_.back().matrix;
  }
  if (wants_wheels(settings)) {
    planned_.splice(planned_.end(), plan_projects(matrix_, Product::wheels));
    wheels_ = plan_wheels(planned_.back(), {.release = options.release, .out = options.from});
  }
  release_ = wheels_ ? wheels_->release
                     : resolve_release(load_distribution(project().root), options.release);
  apply_tag(release_, options.tag);
  freshness_ = std::make_unique<Freshness>(project());
  sweep_project(project().root);
  if (options.check || options.build_first) {
    // The Hub may get only what exports build, as for a Metal kernel.
    const bool elsewhere = options.check && !wheels_ && planned_.front().matrix.cells.empty() &&
                           !platform_cells(planned_.front(), {}).empty();
    if (!elsewhere) require_cells(planned_);
    require_targets(planned_, options.matrix.strict);
    // Nobody should wait for a build that would then be refused.
    if (hub_matrix_ != nullptr) require_tracked(freshness_->sources(false).files());
    if (wheels_ && wheels_->settings.before_pack.empty())
      require_tracked(freshness_->sources(true).files());
  }
  for (const PlannedProject& planned : planned_) {
    for (const Cell& cell : planned.matrix.cells) {
      for (const Skip& skip : cell.skips) {
        if (!skip.reason.empty()) require_sources(*skip.spec);
      }
    }
  }
  if (!options.check) require_other_systems();
}

bool ProjectSource::selects() const {
  return selects_cells(options_.matrix) || options_.build_first ||
         (!project().matrix_origin.entries().empty() && !options_.partial);
}

Shipment ProjectSource::blank() const {
  Shipment shipment{.name = wheels_ ? wheels_->distribution.name : project().name,
                    .release = release_,
                    .source_repository = github_repository_of(project().root),
                    .outer_commits = outer_commits(project().root),
                    .hub_branch = fmt::format("v{}", project().version)};
  if (!wheels_) return shipment;
  shipment.names_collide = std::ranges::any_of(
      wheels_->wheels, [&](const WheelPlan& plan) { return plan.folder != wheels_->out; });
  // The project's backends may come from its targets, and this run have only one of them.
  if (project().matrix.backends.size() > 1 && !project().targets.empty() &&
      !wheels_->distribution.setting("version").find("local")) {
    shipment.names_collide = true;
  }
  return shipment;
}

Shipment ProjectSource::planned() const {
  Shipment shipment = blank();
  if (!wheels_) return shipment;
  for (const WheelPlan& plan : wheels_->wheels) shipment.files.push_back(planned_file(plan));
  if (wants_sdist(settings_)) {
    if (options_.check || options_.build_first) sdist().contents();  // for its errors
    const std::string stem = release_stem(wheels_->distribution, release_.version);
    shipment.files.push_back(DistFile::named(stem + ".tar.gz").value());
  }
  return shipment;
}

int ProjectSource::build() const {
  const StdoutAside aside;
  CellOptions cells = options_;
  cells.matrix = matrix_;
  cells.matrix.json = false;
  cells.build.out = options_.from;
  if (const int status = hub_matrix_ != nullptr ? build_variants(cells) : 0; status != 0)
    return status;
  // A build may last past midnight.
  ReleaseOverrides release = options_.release;
  release.date = release_.date;
  if (wheels_ && wheels_->distribution.is_dynamic("version")) release.version = release_.version;
  return wheels_ ? build_wheels(cells, {.release = release, .out = options_.from}) : 0;
}

void ProjectSource::report_missing(const Strings& missing, const char* command,
                                   const std::string& hint) const {
  if (missing.empty()) return;
  const std::string message =
      fmt::format("{} of the matrix {} not built:\n  {}", count_of(missing.size(), "cell"),
                  missing.size() == 1 ? "is" : "are", join(missing, "\n  "));
  if (options_.partial) return console::warning(message);
  throw Error(message, fmt::format("{}run `kernmill {}` or pass --build; or pass the matrix flags "
                                   "that it was built with, or --partial",
                                   hint, command));
}

void ProjectSource::require_other_systems() const {
  if (platform_cells(planned_.front(), {}).empty()) return;
  Strings missing;
  if (hub_matrix_ != nullptr) {
    for (const std::string& name : missing_exports(planned_.front(), matrix_, built_variants()))
      missing.push_back("no variant for " + name);
  }
  if (wheels_) {
    Strings other_versions;
    for (const std::string& name :
         missing_exports(planned_.back(), matrix_, built_wheels(other_versions)))
      missing.push_back("no wheel for " + name);
  }
  if (missing.empty()) return;
  const std::string message =
      "the project is not built for all its systems: there is " + join(missing, ", and ");
  if (options_.partial) return console::warning(message);
  throw Error(message,
              "build it as docs/export.md says; or leave it out with --backends or `platforms` in "
              "[tool.kernmill]; or pass --partial");
}

std::vector<DistFile> ProjectSource::built_wheels(Strings& other_versions) const {
  const std::string version = PyVersion::parse(release_.version).value().without_local().str();
  std::vector<DistFile> found;
  for (DistFile& file : find_dist_files(wheels_->out)) {
    // The index may lie there too.
    if (!file.wheel || file.project != canonical_name(wheels_->distribution.name) ||
        sdist().lies_in_index(file.path))
      continue;
    if (file.release == version) file.read(wheels_->out);
    // Another builder's wheel does not say which part of its label is the release's.
    if (!file.record && file.wheel->version.str().starts_with(
                            release_.version + (has(release_.version, "+") ? "" : "+"))) {
      file.release = release_.version;
    }
    if (file.release == release_.version) {
      found.push_back(std::move(file));
    } else {
      append_new(other_versions, {file.release});
    }
  }
  return found;
}

void ProjectSource::add_wheels(Shipment& shipment) const {
  Strings other_versions;
  std::vector<DistFile> found = built_wheels(other_versions);
  for (const DistFile& file : found) refuse_editable(file);
  Strings missing;
  std::vector<const DistFile*> chosen;
  for (const WheelPlan& plan : wheels_->wheels) {
    const DistFile* match = nullptr;
    std::string lack = "no " + display_path(plan.path());
    for (DistFile& file : found) {
      if (!is_of_cell(file, plan, wheels_->settings.tag_each_python)) continue;
      if (const std::string fault = shortfall(file, plan); !fault.empty()) {
        lack = fmt::format("{} {}", display_path(file.path), fault);
      } else if (match == nullptr || file.path == plan.path()) {
        match = &file;
      }
    }
    if (match == nullptr) missing.push_back(fmt::format("{}: {}", plan.cell->name(), lack));
    if (match != nullptr) append_new(chosen, {match});
  }
  const std::string hint =
      found.empty() && !other_versions.empty()
          ? fmt::format("the release is {}, and the wheels are of {}: pass --release-version, ",
                        release_.version, join(other_versions, ", "))
          : "";
  if (!found.empty() || selects()) report_missing(missing, "wheel", hint);
  for (const DistFile& file : found) {
    if (selects() && !contains(chosen, &file) && !is_wanted_export(file, options_.matrix)) {
      console::print(
          fmt::format("passing over {}, which is not among the cells", display_path(file.path)));
      continue;
    }
    if (file.record && !contains(chosen, &file))
      require_release_build(file.path, file.record->lineage,
                            options_.partial || selects_cells(matrix_));
    freshness_->require_fit_to_publish(file.path);
    shipment.files.push_back(file);
  }
  if (shipment.files.empty()) {
    throw Error(fmt::format("there is no wheel of {} {} in {}", shipment.name, release_.version,
                            display_path(wheels_->out)),
                hint + "run `kernmill wheel` or pass --build");
  }
}

ReleaseSdist ProjectSource::sdist() const {
  return {*freshness_, release_, wheels_->out, settings_.index.dir};
}

void ProjectSource::add_sdist(Shipment& shipment) {
  fs::path path =
      wheels_->out / (release_stem(wheels_->distribution, release_.version) + ".tar.gz");
  if (options_.build_first || !is_file(path)) {
    path = sdist().write(scratch_.emplace(temporary_folder()).path(), shipment.files);
  } else {
    sdist().require_fresh(path, shipment.files);
  }
  shipment.files.push_back(DistFile::named(path).value());
  shipment.files.back().read(wheels_->out);
}

fs::path ProjectSource::variants_folder() const {
  return !options_.from.empty() ? fs::absolute(options_.from)
         : options_.build_first ? project().root / "build"
                                : project().root;
}

std::vector<HubVariant> ProjectSource::built_variants() const {
  return find_hub_variants(variants_folder(), [&](const HubVariant& variant) {
    return freshness_->is_current(variant.dir);
  });
}

void ProjectSource::add_variants(Shipment& shipment) const {
  std::vector<HubVariant> found = built_variants();
  Strings names;
  Strings missing;
  for (const Cell& cell : hub_matrix_->cells) {
    names.push_back(cell.name());
    const auto variant = std::ranges::find(found, cell.name(), &HubVariant::name);
    if (variant == found.end()) {
      missing.push_back(cell.name());
      continue;
    }
    const Strings archs = variant->metadata.find("backend").find("archs").strings();
    const Strings due = to_strings(cell.archs());
    if (cell.compiled() && !std::ranges::is_permutation(archs, due)) {
      missing.push_back(fmt::format("{}: has the archs {}, not {}", cell.name(), join(archs, ", "),
                                    join(due, ", ")));
    }
  }
  if (!found.empty() || selects()) report_missing(missing, "build", "");
  for (HubVariant& variant : found) {
    if (selects() && !contains(names, variant.name) &&
        !is_wanted_export(variant, options_.matrix)) {
      console::print(
          fmt::format("passing over {}, which is not among the cells", display_path(variant.dir)));
      continue;
    }
    if (!contains(names, variant.name)) {
      require_release_build(variant.dir, Lineage::of_variant(variant.metadata),
                            options_.partial || selects_cells(matrix_));
    }
    shipment.variants.push_back(std::move(variant));
  }
  const std::string declared = shipment.hub_branch;
  complete_hub_part(shipment, variants_folder(), project().root, settings_.hub);
  if (shipment.hub_branch != declared) {
    throw Error(fmt::format("the variants are built for {}, and build.toml is at {}",
                            shipment.hub_branch, declared),
                "build them again, or pass --build");
  }
  for (const HubVariant& variant : shipment.variants)
    freshness_->require_fit_to_publish(variant.dir);
}

Shipment ProjectSource::built() {
  Shipment shipment = blank();
  if (wheels_) add_wheels(shipment);
  if (wheels_ && wants_sdist(settings_)) add_sdist(shipment);
  if (hub_matrix_ != nullptr) add_variants(shipment);
  return shipment;
}

}  // namespace km
