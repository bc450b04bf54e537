#include "audit/finding.hpp"
#include "base/console.hpp"
#include "base/user_files.hpp"
#include "cli/builder_verbs.hpp"
#include "pipeline/settings.hpp"
#include "publish/hub.hpp"
#include "publish/release_audit.hpp"
#include "publish/secrets.hpp"
#include "release/publish_files.hpp"

namespace km::cli {
namespace {

HubSettings upload_settings(const UploadFlags& flags, const fs::path& dir) {
  // Scripts read it after the upload, which cannot be taken back.
  if (const fs::path file = fs::absolute(fs::path(".") / flags.output_json);
      !flags.output_json.empty() && (is_dir(file) || !is_dir(file.parent_path()))) {
    throw Error("--output-json cannot be " + flags.output_json,
                "name a file in a folder that exists");
  }
  if (!flags.output_json.empty()) {
    claim_file(flags.output_json, "--output-json", [](const fs::path& file) {
      const Value outcome = read_json(file);
      return outcome.find("status") && outcome.find("repo_id");
    });
  }
  PublishOptions options;
  options.to = {"hub"};
  options.repo_id = flags.repo_id;
  options.branch = flags.branch;
  options.is_private = flags.is_private;
  options.create_pr = flags.create_pr;
  options.allowed_hosts = flags.allowed_hosts;
  return publish_settings(options, dir).hub;
}

void warn_of_dirty_variants(const std::vector<HubVariant>& variants) {
  Strings dirty;
  for (const HubVariant& variant : variants) {
    if (variant.metadata.find("provenance").find("kernel").find("dirty").boolean_or(false))
      dirty.push_back(variant.name);
  }
  if (!dirty.empty()) console::warning("built with uncommitted changes: " + join(dirty, ", "));
}

void report_upload(const Place& place, const std::string& output_json) {
  const std::string status = place.facts.find("status").string();
  const Value pull_requests = place.facts.find("pull_requests");
  const bool uploaded = status == "uploaded";
  if (uploaded) print("Kernel uploaded: " + scrub(place.url));
  for (const Value& request : pull_requests.items())
    print("Pull request created: " + request.find("url").string());
  if (status == "no_changes") console::print("the Hub already has these files");
  if (output_json.empty()) return;
  save_file(output_json, to_json(Value::table()
                                     .set("status", status)
                                     .set("repo_id", place.facts.find("repo_id"))
                                     .set("branch", place.facts.find("branch"))
                                     .set("url", uploaded ? Value(scrub(place.url)) : Value())
                                     .set("pull_requests", pull_requests)));
}

}  // namespace

void add_upload_flags(Subcommand verb, UploadFlags& flags) {
  verb.option("--repo-id", flags.repo_id, "The repository (default: that of build.toml)")
      .value_name("OWNER/REPO");
  verb.option("--branch", flags.branch, "The branch (default: that of build.toml, else vN)")
      .value_name("NAME");
  verb.flag("--private", flags.is_private, "Upload only to a private repository");
  verb.list("--allow-host", flags.allowed_hosts,
            "A server that pyproject.toml may send the token to")
      .value_name("HOST");
  verb.option("--repo-type", flags.repo_type, "The kind of repository").choices({"kernel"});
  verb.flag("--create-pr", flags.create_pr, "Open pull requests, in place of committing");
  verb.option("--output-json", flags.output_json, "Write the outcome there").value_name("PATH");
  verb.flag("-q,--quiet", flags.quiet, "Do not report each commit");
}

void check_upload(const UploadFlags& flags, const fs::path& dir) {
  const Shipment nothing;
  Hub hub(nothing, upload_settings(flags, dir));
  hub.check();
  hub.sign_in();
  hub.ask_permission();
}

void upload_variants(const UploadFlags& flags, const fs::path& dir, const fs::path& built) {
  const HubSettings settings = upload_settings(flags, dir);
  require_variants(built);
  Shipment shipment = shipment_of_variants(built, dir, settings, false);
  Hub hub(shipment, settings, flags.quiet);
  hub.check();
  audit_shipment(shipment, {.scratch = cache_dir(), .allow = allowed_codes(dir)});
  warn_of_dirty_variants(shipment.variants);
  hub.sign_in();
  hub.plan(true);
  hub.stage();
  hub.send();
  report_upload(hub.places[0], flags.output_json);
}

void add_upload_verb(Subcommand root) {
  const auto flags = std::make_shared<UploadFlags>();
  add_upload_flags(add_folder_verb(root, "upload", "Upload built variants to the Hub",
                                   [=](const fs::path& dir) { upload_variants(*flags, dir, dir); }),
                   *flags);
}

}  // namespace km::cli
