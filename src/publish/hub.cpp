#include "publish/hub.hpp"

#include <set>

#include "base/console.hpp"
#include "base/glob.hpp"
#include "base/hash.hpp"
#include "base/process.hpp"
#include "hub/metadata.hpp"
#include "hub/settings.hpp"
#include "publish/hub_repo.hpp"
#include "publish/secrets.hpp"

namespace km {
namespace {

constexpr size_t kMaxOperations = 1000;
// Larger files are stored beforehand, and take no room in the commit.
constexpr uint64_t kMaxInlineFile = uint64_t{10} << 20;
constexpr uint64_t kMaxInlineBytes = uint64_t{200} << 20;

std::string token_for_hub(const std::string& variable) {
  if (!variable.empty()) return token_from({variable});
  std::string token = stored_hub_token();
  remember_secret(token);
  return token;
}

// "build/VARIANT" for a variant's file.
std::string_view folder_of(const HubFile& file) {
  const std::string_view path = file.path;
  return path.substr(0, path.starts_with("build/") ? path.find('/', 6) : 0);
}

// A variant stays within one commit if it fits one, so that nobody loads half of it.
std::vector<std::vector<HubFile>> in_commits(const std::vector<HubFile>& files) {
  const auto weight = [](const HubFile& file) {
    return file.size > kMaxInlineFile ? 0 : file.size;
  };
  std::map<std::string_view, std::vector<const HubFile*>> by_folder;
  for (const HubFile& file : files) by_folder[folder_of(file)].push_back(&file);
  std::vector<std::vector<HubFile>> commits(1);
  uint64_t bytes = 0;
  const auto make_room = [&](size_t count, uint64_t more) {
    const size_t held = commits.back().size();
    if (held == 0 || (held + count <= kMaxOperations && bytes + more <= kMaxInlineBytes)) return;
    commits.emplace_back();
    bytes = 0;
  };
  for (auto& [folder, some] : by_folder) {
    // Loaders refuse a variant without it.
    std::ranges::stable_sort(some, {}, [&folder = folder](const HubFile* file) {
      return file->path == fmt::format("{}/metadata.json", folder);
    });
    uint64_t total = 0;
    for (const HubFile* file : some) total += weight(*file);
    make_room(some.size(), total);
    for (const HubFile* file : some) {
      make_room(1, weight(*file));
      commits.back().push_back(*file);
      bytes += weight(*file);
    }
  }
  return commits;
}

// The audit follows links, and the upload does not. What it left out would also be deleted as
// stale.
Strings files_to_upload(const HubVariant& variant) {
  const auto leave_out_link = [&](const fs::path& path) {
    if (!fs::is_symlink(path)) return false;
    if (variant.metadata.find("digest") || path == variant.dir / "metadata.json") {
      throw Error(
          fmt::format("{} is a link, and the variant is not whole without it", display_path(path)),
          "links are not uploaded: publish a copy that is made with `cp -rL`");
    }
    console::warning(display_path(path) + " is a link, and is not uploaded");
    return true;
  };
  Strings names = list_files(variant.dir, [&](const fs::path& dir) {
    return dir.filename() != "__pycache__" && !leave_out_link(dir);
  });
  std::erase_if(names, [&](const std::string& name) {
    return is_bytecode(name) || leave_out_link(variant.dir / name);
  });
  return names;
}

// The digests and toolchains are in each variant's metadata.json; the audit's result is only here.
std::string describe_variants(const std::vector<HubVariant>& variants) {
  Strings rows;
  for (const HubVariant& variant : variants) {
    Strings codes;
    for (const Value& finding : variant.audit.find("warnings").items()) {
      append_new(codes, {finding.find("code").string()});
    }
    const std::string commit = variant.commit();
    rows.push_back(fmt::format("- {}: {}audit passed{}", variant.name,
                               commit.empty() ? "" : fmt::format("from commit {}, ", commit),
                               codes.empty() ? "" : fmt::format(" ({})", join(codes, ", "))));
  }
  return join(rows, "\n");
}

}  // namespace

std::vector<HubFile> Hub::Goal::differences(const HubRepo::Tree& tree) const {
  std::vector<HubFile> changes;
  std::set<std::string> wanted;
  for (const HubFile& file : files) {
    wanted.insert(file.path);
    const auto there = tree.find(file.path);
    if (there == tree.end() || !file.has_id(there->second)) {
      changes.push_back(file);
    }
  }
  for (const auto& [path, id] : tree) {
    const auto covers = [&path = path](const auto& pattern) { return glob_covers(pattern, path); };
    if (!wanted.contains(path) && std::ranges::any_of(swept, covers)) changes.push_back({path});
  }
  return changes;
}

std::optional<std::string> hub_user() {
  const std::string token = token_for_hub("");
  if (token.empty()) return std::nullopt;
  HubService api(hub_endpoint(), token, "HF_TOKEN must hold a valid token");
  return api.call(api.request("GET", "/api/whoami-v2")).find("name").string();
}

void Hub::check() {
  if (!is_repository_name(settings_.repo_id)) {
    throw InputError("no repository on the Hub is named",
                     "set `repo-id = \"owner/name\"` in [general.hub] of build.toml, or pass "
                     "--repo-id");
  }
  if (settings_.branch.empty()) settings_.branch = shipment_.hub_branch;
  resource_ = get_env("HF_OIDC_RESOURCE");
  if (resource_.empty() && settings_.trusted_publisher) resource_ = "kernels/" + settings_.repo_id;
  const std::string variable = settings_.token_env.empty() ? "HF_TOKEN" : settings_.token_env;
  api_.emplace(
      settings_.endpoint.empty() ? hub_endpoint() : settings_.endpoint,
      resource_.empty() ? token_for_hub(settings_.token_env) : "",
      resource_.empty()
          ? fmt::format("{} must hold a token that may write to {}", variable, settings_.repo_id)
          : fmt::format("this job must be a Trusted Publisher of {} on the Hub", resource_));
  repo_.emplace(*api_, settings_.repo_id);
}

// Such a token lasts an hour, which a build may outlast.
void Hub::renew_token() {
  if (!resource_.empty()) api_->set_token(trusted_publisher_token(api_->base(), resource_));
}

void Hub::sign_in() {
  renew_token();
  if (!resource_.empty()) {
    // The token is a repository's, and no user's.
    branches_ = repo_->branches();
    if (branches_) return require_privacy();
    throw Error(fmt::format("the Hub has no kernel repository {}", settings_.repo_id),
                "a Trusted Publisher cannot create it: publish once with HF_TOKEN");
  }
  if (api_->token().empty()) throw Error("there is no token for the Hub", api_->access_hint());
  const Value me = api_->call(api_->request("GET", "/api/whoami-v2"));
  user_ = me.find("name").string();
  if (me.find("auth").find("accessToken").find("role").string_or("") == "read") {
    throw Error("the token for the Hub may only read", api_->access_hint());
  }
  branches_ = repo_->branches();
  if (branches_) {
    require_privacy();
    if (!settings_.create_pr) repo_->require_write_access();
    return;
  }
  if (settings_.create_pr) {
    throw Error(fmt::format("the Hub has no kernel repository {} to open a pull request in",
                            settings_.repo_id),
                "check its name, or publish without --create-pr to create it");
  }
  Strings owners{lower(user_)};
  for (const Value& org : me.find("orgs").items())
    owners.push_back(lower(org.find("name").string()));
  const std::string owner = split(settings_.repo_id, "/")[0];
  if (me.find("orgs") && !contains(owners, lower(owner))) {
    throw Error(
        fmt::format("{} cannot create {}, being no member of {}", user_, settings_.repo_id, owner),
        "name a repository of your own with --repo-id");
  }
}

// Whether an account may have kernel repositories shows only when one is created. It is deleted
// at once, so that a build that fails or is killed leaves none.
void Hub::ask_permission() {
  if (branches_) return;
  if (!repo_->create(settings_.is_private)) return require_privacy();
  if (!repo_->remove())
    console::warning(settings_.repo_id + " is created, and stays empty if the build fails");
}

// Other destinations send first, and only if the release has wheels.
void Hub::stage() {
  if (!shipment_.files.empty()) ask_permission();
}

void Hub::require_privacy() {
  if (!settings_.is_private || repo_->is_private()) return;
  throw Error(fmt::format("the upload is to be private, but {} is public", settings_.repo_id),
              fmt::format("make it private at {}/settings, or name another with --repo-id",
                          scrub(repo_->url())));
}

bool Hub::has_branch(const std::string& name) const {
  return branches_ && contains(*branches_, name);
}

Hub::Goal Hub::variants_goal(bool new_branch) const {
  Goal goal{
      .branch = settings_.branch,
      .summary = fmt::format("Upload {} for {}", count_of(shipment_.variants.size(), "variant"),
                             settings_.branch),
      .description = describe_variants(shipment_.variants)};
  for (const HubVariant& variant : shipment_.variants) {
    goal.swept.push_back("build/" + variant.name);
    for (const std::string& name : files_to_upload(variant)) {
      goal.files.push_back(
          HubFile::read(fmt::format("build/{}/{}", variant.name, name), variant.dir / name));
    }
  }
  if (new_branch) goal.swept.emplace_back("build");
  if (const fs::path& dir = shipment_.benchmarks; !dir.empty()) {
    goal.swept.emplace_back(new_branch ? "benchmarks" : "benchmarks/benchmark*.py");
    for (const std::string& name : shipment_.benchmark_files) {
      goal.files.push_back(HubFile::read("benchmarks/" + name, dir / name));
    }
  }
  return goal;
}

void Hub::plan(bool online) {
  const bool new_branch = !has_branch(settings_.branch) && settings_.branch != "main";
  goals_ = {variants_goal(new_branch)};
  if (!shipment_.card.empty()) {
    goals_.push_back({.branch = "main",
                      .summary = "Update the card",
                      .files = {HubFile::read("README.md", shipment_.card)},
                      .recursive = false});
  }
  Place place{fmt::format("the branch {} of {}", settings_.branch, settings_.repo_id),
              fmt::format("{}/tree/{}", repo_->url(), http::percent_encode(settings_.branch))};
  if (online && !branches_) place.changes.push_back({"create", settings_.repo_id});
  if (online && new_branch) place.changes.push_back({"create", settings_.branch});
  for (const Goal& goal : goals_) {
    const HubRepo::Tree tree =
        branches_ ? repo_->tree(has_branch(goal.branch) ? goal.branch : "main", goal.recursive)
                  : HubRepo::Tree();
    const std::vector<HubFile> changes = goal.differences(tree);
    const std::string where = goal.branch == settings_.branch ? "" : " on " + goal.branch;
    std::set<std::string_view> changed;
    for (const HubFile& file : changes) changed.insert(file.path);
    for (const HubFile& file : goal.files) {
      place.changes.push_back({!changed.contains(file.path) ? "keep"
                               : tree.contains(file.path)   ? "replace"
                                                            : "upload",
                               file.path + where, file.size});
    }
    for (const HubFile& file : changes) {
      if (!file.source.empty()) continue;
      place.changes.push_back({"delete", file.path});
      inherits_stale_files_ = new_branch;
    }
  }
  place.facts.set("repo_id", settings_.repo_id).set("branch", settings_.branch);
  places.push_back(std::move(place));
}

void Hub::reach(const Goal& goal, const std::string& branch) {
  // By its title a later run knows a pull request for these very files.
  Strings parts{goal.branch};
  for (const HubFile& file : goal.files) append(parts, {file.path, file.sha256});
  const std::string summary =
      settings_.create_pr ? fmt::format("{} ({})", goal.summary, sha256_parts(parts).substr(0, 12))
                          : goal.summary;
  std::optional<int64_t> number;
  const auto revision = [&] { return number ? fmt::format("refs/pr/{}", *number) : branch; };
  reconcile([&] {
    if (settings_.create_pr && !number) number = repo_->find_pull_request(summary, user_);
    const std::vector<HubFile> changes = goal.differences(repo_->tree(revision(), goal.recursive));
    if (changes.empty()) return;
    committed_ = true;
    for (const std::vector<HubFile>& files : in_commits(changes)) {
      const bool opens = settings_.create_pr && !number;
      const auto opened = repo_->commit({revision(), summary, goal.description, opens, files});
      if (opens) number = opened;
      if (quiet_) continue;
      console::print(fmt::format("{}: committed {} to {}", settings_.repo_id,
                                 count_of(files.size(), "change"), revision()));
    }
  });
  if (!number) return;
  const std::string url = scrub(fmt::format("{}/discussions/{}", repo_->url(), *number));
  if (pull_requests_.items().empty()) places[0].url = url;
  pull_requests_.push(Value::table().set("branch", goal.branch).set("url", url));
}

void Hub::send() {
  const std::string& branch = settings_.branch;
  // Other destinations may have taken long.
  renew_token();
  if (!branches_) repo_->create(settings_.is_private);
  // Somebody else may have been quicker, or changed it since.
  require_privacy();
  // Once a branch exists, nothing tells the variants that it inherited from its own. So it is made
  // under another name, and gets the real one when they are gone.
  const std::string staging = "kernmill-new-" + branch;
  if (has_branch(staging)) repo_->delete_branch(staging);
  if (inherits_stale_files_ && !settings_.create_pr) {
    repo_->create_branch(staging);
    reach(goals_[0], staging);
    repo_->create_branch(branch, staging);
    repo_->delete_branch(staging);
  } else {
    if (!has_branch(branch) && branch != "main") repo_->create_branch(branch);
    reach(goals_[0], branch);
  }
  if (goals_.size() > 1) reach(goals_[1], goals_[1].branch);
  places[0]
      .facts
      .set("status", !pull_requests_.items().empty() ? "pull_request_created"
                     : committed_                    ? "uploaded"
                                                     : "no_changes")
      .set("pull_requests", pull_requests_);
}

}  // namespace km
