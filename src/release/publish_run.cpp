// A publish gathers its files into a Shipment and audits them. Each destination then checks, signs
// in and plans, and only if none has a problem is anything sent. With `--build` or `--check` the
// destinations first see the files as planned, so that no build is spent on a release that would
// be refused.
#include "release/publish_run.hpp"

#include "audit/finding.hpp"
#include "base/console.hpp"
#include "base/process.hpp"
#include "pipeline/settings.hpp"
#include "project/project.hpp"
#include "publish/hub.hpp"
#include "publish/pypi.hpp"
#include "publish/release_audit.hpp"
#include "publish/static_index.hpp"
#include "release/publish_files.hpp"
#include "release/publish_project.hpp"
#include "release/publish_report.hpp"

namespace km {
namespace {

// Takes every destination through each stage, so that one run names the problems of all.
class Publication {
 public:
  Publication(const Shipment& shipment, const PublishSettings& settings,
              const PublishOptions& options, const fs::path& root) {
    const auto wanted = [&](const char* name) { return contains(settings.to, name); };
    const bool linked = settings.index.links_to_github;
    const GitHub* assets = nullptr;
    if (wanted("github") || linked) {
      auto github = std::make_unique<GitHub>(
          shipment, settings.github, GitHubOptions{options.clobber, linked, !wanted("github")});
      if (linked) assets = github.get();
      served_.push_back({"github", std::move(github)});
    }
    if (wanted("hub")) served_.push_back({"hub", std::make_unique<Hub>(shipment, settings.hub)});
    if (wanted("pypi")) {
      served_.push_back(
          {"pypi", std::make_unique<PyPI>(shipment, settings.pypi, root, options.clobber)});
    }
    if (wanted("index")) {
      served_.push_back({"index", std::make_unique<StaticIndex>(shipment, settings.index, assets,
                                                                options.clobber)});
    }
    index_needs_github_ = linked;
  }

  const std::vector<Served>& served() const { return served_; }

  void check(bool online) {
    stage([](Destination& destination) { destination.check(); });
    if (!online) return;
    // One that cannot sign in still has a plan to show.
    const Strings unfit = failed_;
    stage([&](Destination& destination) {
      destination.sign_in();
      signed_in_.push_back(&destination);
    });
    failed_ = unfit;
  }

  void plan() {
    stage([&](Destination& destination) { destination.plan(contains(signed_in_, &destination)); });
  }

  void require_no_problem() const {
    if (problems_.empty()) return;
    if (problems_.size() == 1) std::rethrow_exception(problems_[0].thrown);
    Strings messages;
    for (const auto& [error, thrown] : problems_) {
      console::error(error.what(), error.hint());
      messages.emplace_back(lines(error.what())[0]);
    }
    const std::string message = fmt::format("nothing is sent, for {} reasons:\n  {}",
                                            messages.size(), join(messages, "\n  "));
    if (bad_usage_) throw InputError(message);
    throw Error(message);
  }

  void ask_permission() const {
    for (const Served& one : served_) one.destination->ask_permission();
  }

  // PyPI comes first, since it alone cannot be asked beforehand whether it will take the files.
  void send() const {
    for (const Served& one : served_) one.destination->stage();
    for (const char* name : {"pypi", "hub", "github", "index"}) {
      for (const auto& [its_name, destination] : served_) {
        if (its_name == name) destination->send();
      }
    }
  }

 private:
  struct Problem {
    Error error;
    std::exception_ptr thrown;
  };

  void stage(const std::function<void(Destination&)>& step) {
    for (const auto& [name, destination] : served_) {
      if (contains(failed_, name)) continue;
      try {
        step(*destination);
      } catch (const Error& error) {
        problems_.push_back({error, std::current_exception()});
        bad_usage_ = bad_usage_ || dynamic_cast<const InputError*>(&error) != nullptr;
        failed_.push_back(name);
        if (name == "github" && index_needs_github_) failed_.emplace_back("index");
      }
    }
  }

  std::vector<Served> served_;
  bool index_needs_github_ = false;
  bool bad_usage_ = false;
  Strings failed_;
  std::vector<const Destination*> signed_in_;
  std::vector<Problem> problems_;
};

bool holds_project(const fs::path& path) {
  if (path.extension() == ".toml") return true;
  if (!is_file(path / "build.toml") && !is_file(path / "pyproject.toml")) return false;
  try {
    load_project(path);
    return true;
  } catch (const NoProject&) {
    return false;
  }
}

void require_only_files(const PublishOptions& options, const fs::path& path) {
  if (!fs::exists(path)) {
    throw InputError(display_path(path) + " does not exist",
                     "name a project's folder, a wheel, or a folder of wheels or variants");
  }
  if (options.check || options.build_first || !options.from.empty() ||
      selects_cells(options.matrix)) {
    throw InputError(fmt::format("{} is no project, and these flags need one", display_path(path)),
                     "name the project's folder, and pass --from for where its files are");
  }
  // The files need not be those of the project that they lie in.
  if (split_values(options.to).empty()) {
    throw InputError(
        fmt::format("{} is no project, so --to must name the destinations", display_path(path)),
        "pass --to with index, github, pypi or hub");
  }
}

void audit_for_release(Shipment& shipment, const PublishOptions& options, const fs::path& root,
                       const Project* project) {
  ReleaseAuditOptions audit{.source = {options.matrix.offline, options.matrix.toolchain == "host"},
                            .scratch = cache_dir(),
                            .allow = allowed_codes(root)};
  append(audit.allow, split_values(options.allow));
  if (project != nullptr) {
    for (const BinarySpec& target : project->targets)
      append(audit.allow_undefined, target.link.allow_undefined);
  }
  audit_shipment(shipment, audit);
  for (const DistFile& file : shipment.files) {
    if (!file.record || !file.record->dirty) continue;
    return console::warning(
        "the wheels are built with uncommitted changes, as their record will say");
  }
}

}  // namespace

int run_publish(const PublishOptions& options) {
  const Strings& dirs = options.matrix.dirs;
  if (dirs.size() > 1) throw InputError("publish takes one path", "name a project or a folder");
  checked_codes(split_values(options.allow));
  const fs::path path = fs::weakly_canonical(fs::absolute(dirs.empty() ? "." : dirs[0]));
  const bool is_project = holds_project(path);
  if (!is_project) require_only_files(options, path);
  const fs::path root = project_around(path);
  const PublishSettings settings = publish_settings(options, root);
  const bool json = options.matrix.json;
  const bool online = !options.matrix.offline || !(options.check || options.dry_run);

  std::optional<ProjectSource> source;
  if (is_project) source.emplace(options, settings);
  if (options.check || options.build_first) {
    const Shipment planned = source->planned();
    Publication early(planned, settings, options, root);
    early.check(online);
    early.require_no_problem();
    if (options.check) {
      if (json) print(to_json(publish_json(planned, {}, false)));
      console::print(fmt::format("nothing is known to stop {} {} from going to {}", planned.name,
                                 planned.release.version, join(settings.to, ", ")));
      return 0;
    }
    if (!options.dry_run) early.ask_permission();
    if (source->build() != 0) throw Error("nothing is sent, since the build failed");
  } else if (source && source->selects()) {
    // Nobody should be told to build what would then be refused.
    const Shipment planned = source->planned();
    Publication early(planned, settings, options, root);
    early.check(false);
    early.require_no_problem();
  }

  Shipment shipment = source ? source->built() : shipment_of_files(path, root, options, settings);
  audit_for_release(shipment, options, root, source ? &source->project() : nullptr);
  Publication publication(shipment, settings, options, root);
  publication.check(online);
  publication.plan();
  const std::vector<Served>& served = publication.served();
  if (const std::string plan = plan_text(served); options.dry_run && !json && !plan.empty())
    print(plan);
  publication.require_no_problem();
  if (options.dry_run) {
    if (json) print(to_json(publish_json(shipment, served, false)));
    console::print("this was a dry run: nothing is sent");
    return 0;
  }

  publication.send();
  write_job_summary(shipment, served);
  console::print(outcome_text(served));
  const std::string result =
      json ? to_json(publish_json(shipment, served, true)) : pins_to_print(served);
  if (!result.empty()) print(result);
  return 0;
}

}  // namespace km
