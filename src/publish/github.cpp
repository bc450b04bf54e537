// The files are grouped by the tag that the settings give their variant, and each group is one
// release. `plan` reads what GitHub has, and works out the assets to upload and the edits to make.
// Nothing is written until `stage`.
//
// `stage` fills the releases that nobody sees yet: new ones, which it creates as drafts, and
// earlier drafts. `send` adds to those that are already public, and then makes the edits, of which
// one ends the draft. A marker in the notes tells kernmill's own draft, which a later run may
// finish, from somebody else's, which stays a draft.
//
// With `read_only` it only checks that the files which an index would link to are there.
#include "publish/github.hpp"

#include <cmath>
#include <ctime>

#include "base/console.hpp"
#include "base/process.hpp"
#include "base/utf8.hpp"
#include "project/checkout.hpp"
#include "project/version_rules.hpp"
#include "publish/github_release.hpp"
#include "publish/provenance.hpp"
#include "publish/secrets.hpp"
#include "publish/uv_pins.hpp"

namespace km {
namespace {

constexpr uint64_t kMaxAssetSize = uint64_t{2} << 30;
constexpr size_t kMaxAssets = 1000;

std::string github_server() {
  const std::string server = get_env("GITHUB_SERVER_URL");
  return server.empty() ? "https://github.com" : without_final_slash(server);
}

// As `git check-ref-format` has it.
bool is_valid_tag(const std::string& tag) {
  const std::string path = "/" + tag + "/";
  return !has_any(path, {"//", "/.", "..", "@{", ".lock/"}) && !tag.ends_with('.') &&
         tag.find_first_of(" ~^:?*[\\{}") == std::string::npos &&
         std::ranges::none_of(tag, is_control);
}

void check_asset(const DistFile& file) {
  // Any other character silently becomes a dot.
  if (http::percent_encode(file.name, "+@") != file.name || has(file.name, "~")) {
    throw Error(fmt::format("GitHub would change the name of {}", file.name),
                "use a version without an epoch");
  }
  if (file.size >= kMaxAssetSize) {
    throw Error(fmt::format("{} has {}, and GitHub takes only files under 2 GiB", file.name,
                            format_size(file.size)),
                "build for fewer archs, or split the targets between projects");
  }
}

// GitHub answers 403 as well as 429. Its limits are by the hour.
std::optional<double> rate_limit_wait(const http::Response& response, std::string_view /*method*/,
                                      unsigned attempt) {
  if (response.status != 403 && response.status != 429) return std::nullopt;
  if (const auto seconds = response.retry_after()) return seconds;
  const auto reset = parse_number(response.header("x-ratelimit-reset"));
  if (reset && response.header("x-ratelimit-remaining") == "0") {
    return std::max(0.0, std::difftime(static_cast<time_t>(*reset), std::time(nullptr)) + 1);
  }
  if (response.status == 403 && !has(lower(response.body), "rate limit")) return std::nullopt;
  return 60 * std::pow(2, attempt - 1);
}

// `url` is that of an origin, if there is one.
std::string repository_at(std::string url) {
  if (url.empty()) return get_env("GITHUB_REPOSITORY");
  url = without_final_slash(url);
  if (url.ends_with(".git")) url.resize(url.size() - 4);
  const Strings parts = split(url, "/:@");
  const Strings server = split(github_server(), "/:");
  if (parts.size() < 3 || server.size() < 2 || !contains(parts, server[1])) return {};
  const std::string name = parts[parts.size() - 2] + "/" + parts.back();
  return is_repository_name(name) ? name : "";
}

}  // namespace

std::string github_repository_of(const fs::path& root) {
  const bool checkout = !root.empty() && is_checkout(root);
  return repository_at(checkout ? git(root, {"remote", "get-url", "origin"}).value_or("") : "");
}

std::map<std::string, std::string> outer_commits(const fs::path& root) {
  std::map<std::string, std::string> commits;
  for (const fs::path& outer : superprojects(root)) {
    commits[lower(repository_at(git(outer, {"remote", "get-url", "origin"}).value_or("")))] =
        git(outer, {"rev-parse", "--verify", "HEAD"}).value_or("");
  }
  return commits;
}

std::string GitHub::fill(std::string text, const std::string& variant) const {
  const Release& release = shipment_.release;
  const std::string word = variant.empty() ? "any" : variant;
  // The tag comes first, since one from a flag may be a template too.
  for (const auto& [name, value] : http::Headers{{"{tag}", release.tag},
                                                 {"{name}", shipment_.name},
                                                 {"{version}", release.version},
                                                 {"{date}", release.date},
                                                 {"{commit}", short_commit(release.commit)},
                                                 {"{variant}", word},
                                                 {"{backend}", backend_of_variant(word)}}) {
    text = replace_all(text, name, value);
  }
  return text;
}

std::string GitHub::tag_of(const std::string& variant) const {
  // A tag from a flag that names the variant is the whole template.
  if (has_any(shipment_.release.tag, {"{variant}", "{backend}"})) return fill("{tag}", variant);
  if (!settings_.tag.empty()) return fill(settings_.tag, variant);
  return fill(shipment_.names_collide ? "{tag}-{variant}" : "{tag}", variant);
}

std::string GitHub::download_url(const std::string& tag, const std::string& name) const {
  return fmt::format("{}/releases/download/{}/{}", web_, http::percent_encode(tag, "/"),
                     http::percent_encode(name));
}

std::string GitHub::url_of(const DistFile& file, const std::string& variant) const {
  std::string url;
  for (const Planned& release : releases_) {
    if (contains(release.files, &file) && (url.empty() || release.tag == tag_of(variant))) {
      url = download_url(release.tag, file.name);
    }
  }
  return url;
}

Strings GitHub::token_variables() const {
  return settings_.token_env.empty() ? Strings{"GH_TOKEN", "GITHUB_TOKEN"}
                                     : Strings{settings_.token_env};
}

std::string GitHub::commit_to_tag() const {
  const std::string repository = lower(settings_.repository);
  if (const auto outer = shipment_.outer_commits.find(repository);
      outer != shipment_.outer_commits.end())
    return outer->second;
  return repository == lower(shipment_.source_repository) ? shipment_.release.commit : "";
}

void GitHub::check() {
  if (shipment_.name.empty()) {
    throw InputError("a GitHub release is for one version of one project, and these are several",
                     "name the project's folder, or a folder with the files of one release");
  }
  std::string& repository = settings_.repository;
  if (repository.empty()) repository = get_env("GITHUB_REPOSITORY");
  if (repository.empty()) repository = shipment_.source_repository;
  if (!is_repository_name(repository)) {
    throw InputError("no GitHub repository is named, and the project's origin is not on GitHub",
                     "set `repository = \"owner/name\"` in [tool.kernmill.publish.github], or "
                     "pass --github-repo");
  }
  web_ = github_server() + "/" + repository;
  std::string base = settings_.api_url.empty() ? get_env("GITHUB_API_URL") : settings_.api_url;
  api_.emplace("GitHub", base.empty() ? kGitHubApi : base, token_from(token_variables()),
               fmt::format("{} must hold a token with `contents: write` on {}; a workflow's own "
                           "covers only its repository",
                           join(token_variables(), " or "), repository));
  api_->rate_limit = rate_limit_wait;
  api_->headers = {{"Accept", "application/vnd.github+json"},
                   {"X-GitHub-Api-Version", "2022-11-28"}};

  const DistFiles files =
      choose_files(shipment_, settings_.variants, settings_.sdist, "`variants` for GitHub");
  for (const DistFile* file : files) check_asset(*file);
  for (const auto& [tag, group] : group_files(
           files, [&](const std::string& variant) { return tag_of(variant); },
           "put {variant} into `tag` in [tool.kernmill.publish.github]")) {
    if (!is_valid_tag(tag)) {
      throw InputError(fmt::format("\"{}\" is not a valid tag", printable(tag)),
                       "git allows no blank, no `..` and none of `~^:?*[\\`");
    }
    releases_.push_back({tag, group, GitHubRelease(*api_, repository, tag)});
  }
}

void GitHub::sign_in() {
  const std::string& repository = settings_.repository;
  if (api_->token().empty() && !options_.read_only) {
    throw Error("there is no token for GitHub", api_->access_hint());
  }
  const Value facts = api_->call(api_->request("GET", "/repos/" + repository));
  web_ = facts.find("html_url").string_or(web_);
  // Its download addresses ignore tokens.
  is_private_ = facts.find("private").boolean_or(false);
  if (is_private_ && options_.with_metadata) {
    throw Error(fmt::format("the index would link into {}, which is private, and no installer "
                            "can follow such a link",
                            repository),
                "set `files = \"local\"` for the index, or release to a public repository");
  }
  if (options_.read_only) return;
  // A workflow's token is told that it may do nothing, not even read.
  const Value rights = facts.find("permissions");
  if (rights.find("pull").boolean_or(false) && !rights.find("push").boolean_or(true) &&
      !api_->token().starts_with("ghs_")) {
    throw Error(fmt::format("the token for GitHub may only read {}", repository),
                api_->access_hint());
  }
  if (!commit_to_tag().empty()) check_commit();
}

// Nothing tells what a workflow's or a fine-grained token may do. But drafting notes takes the
// right to write, and stores nothing.
void GitHub::ask_permission() {
  if (options_.read_only || !starts_with_any(api_->token(), {"ghs_", "github_pat_"})) return;
  http::Request request = api_->request(
      "POST", fmt::format("/repos/{}/releases/generate-notes", settings_.repository),
      Value::table().set("tag_name", releases_.empty() ? "none" : releases_.front().tag));
  request.retries.repeat_any_method = true;
  const http::Response response = api_->send(request);
  if (response.status == 403) api_->refused(request, response);
}

// A draft takes any commit, so this would otherwise fail only after the last upload.
void GitHub::check_commit() {
  const std::string commit = commit_to_tag();
  const auto look_up = [&](const std::string& ref) {
    return api_->send(api_->request("GET", fmt::format("/repos/{}/commits/{}", settings_.repository,
                                                       http::percent_encode(ref, "/"))));
  };
  bool makes_a_tag = false;
  for (Planned& release : releases_) {
    const http::Response response = look_up("tags/" + release.tag);
    release.tag_exists = response.ok();
    makes_a_tag = makes_a_tag || !response.ok();
    const std::string tagged =
        response.ok() ? api_->json_of(response).find("sha").string_or(commit) : commit;
    if (tagged.starts_with(commit)) continue;
    console::warning(fmt::format("the tag {} is at commit {}, and the release is built from {}",
                                 release.tag, printable(short_commit(tagged)),
                                 short_commit(commit)));
  }
  if (makes_a_tag && look_up(commit).status == 422) {
    throw Error(fmt::format("{} does not have commit {}, so it cannot be tagged there",
                            settings_.repository, short_commit(commit)),
                "push it first");
  }
}

void GitHub::plan_assets(Planned& release, Place& place) const {
  GitHubRelease& remote = release.remote;
  Provenance provenance(release.files[0]->stem());
  if (const auto earlier = remote.text_of(provenance.json_name())) {
    provenance.merge(*earlier, [&](const auto& name, const auto& sha256) {
      return remote.may_have(name, sha256);
    });
  }
  for (const DistFile* file : release.files) {
    provenance.add(*file, shipment_);
    release.assets.push_back(
        {file->name, file->path, "", file->size, file->sha256, options_.clobber});
    if (!options_.with_metadata || !file->wheel) continue;
    release.assets.push_back(
        AssetSource::of_text(file->name + ".metadata", file->metadata, options_.clobber));
  }
  // The records describe the other files, so they follow them.
  const size_t files = release.assets.size();
  release.assets.push_back(AssetSource::of_text(provenance.json_name(), provenance.json(), true));
  release.assets.push_back(
      AssetSource::of_text(provenance.checksums_name(), provenance.checksums(), true));

  Strings conflicts;
  size_t count = remote.asset_count();
  bool changes = false;
  for (size_t i = 0; i < release.assets.size(); ++i) {
    using enum GitHubRelease::State;
    const AssetSource& asset = release.assets[i];
    const auto state = remote.compare(asset);
    place.changes.push_back({state == equal    ? "keep"
                             : state == absent ? "upload"
                                               : "replace",
                             asset.name, asset.size});
    if (state == different && !asset.may_replace) conflicts.push_back(asset.name);
    count += state == absent ? 1 : 0;
    changes = changes || state != equal;
    release.lacks_files = release.lacks_files || (i < files && state != equal);
  }
  std::vector<PinnedWheel> wheels;
  for (const auto& [name, variant] : provenance.variants()) {
    if (const auto wheel = WheelName::parse(name)) {
      wheels.push_back({*wheel, variant, download_url(release.tag, name)});
    }
  }
  if (!is_private_) place.pins = url_pins(wheels);
  if (options_.read_only) return;
  if (changes && remote.facts().find("immutable").boolean_or(false)) {
    throw Error(fmt::format("{} is immutable, and lacks some of these files", place.name),
                "give the release a new version or another tag");
  }
  refuse_to_replace(place.name, conflicts);
  if (count > kMaxAssets) {
    throw Error(
        fmt::format("{} would have {} files, and GitHub allows {}", place.name, count, kMaxAssets),
        "put {variant} into `tag`, for one release each");
  }
}

void GitHub::plan_fields(Planned& release, Place& place) const {
  const Value& facts = release.remote.facts();
  const Strings variants = variants_of(release.files);
  const bool for_one = variants.size() == 1 && tag_of("a") != tag_of("b");
  const std::string variant = join(variants, ", ");
  const std::string title = fill(!settings_.title.empty() ? settings_.title
                                 : for_one                ? "{name} {version} ({variant})"
                                                          : "{name} {version}",
                                 variant);
  const std::string earlier = facts ? facts.find("body").string_or("") : std::string(kOwnRelease);
  const std::string notes =
      with_own_notes(earlier, shipment_, fill(settings_.notes, variant), place.pins);
  const bool is_draft = !facts || facts.find("draft").boolean_or(false);
  release.stays_draft = is_draft && settings_.draft.value_or(!has(earlier, kOwnRelease));
  if (!facts) {
    const bool early = PyVersion::parse(shipment_.release.version).value().is_prerelease();
    release.fields = Value::table()
                         .set("tag_name", release.tag)
                         .set("name", title)
                         .set("body", notes)
                         .set("draft", true)
                         .set("prerelease", settings_.prerelease.value_or(early));
    if (makes_tag(release)) release.fields.set("target_commitish", commit_to_tag());
    place.changes.insert(place.changes.begin(), {"create", title});
  } else {
    if (notes != earlier) release.edits.set("body", notes);
    // An earlier run, of another commit, may have left the draft.
    if (is_draft && makes_tag(release) && has(earlier, kOwnRelease) &&
        facts.find("target_commitish").string_or("") != commit_to_tag())
      release.edits.set("target_commitish", commit_to_tag());
    if (!settings_.title.empty() && title != facts.find("name").string_or("")) {
      release.edits.set("name", title);
    }
    if (settings_.prerelease &&
        settings_.prerelease != facts.find("prerelease").boolean_or(false)) {
      release.edits.set("prerelease", *settings_.prerelease);
    }
    for (const Value& edit : release.edits.entries()) {
      place.changes.push_back({"update", edit.key() == "body" ? "notes" : edit.key()});
    }
  }
  if (is_draft && !release.stays_draft) {
    release.edits.set("draft", false);
    place.changes.push_back({"publish", release.tag});
  }
  // GitHub unties a draft from its tag if an edit does not repeat it.
  if (is_draft && !release.edits.entries().empty()) release.edits.set("tag_name", release.tag);
  place.facts.set("repository", settings_.repository)
      .set("tag", release.tag)
      .set("draft", release.stays_draft);
}

void GitHub::plan(bool online) {
  for (Planned& release : releases_) {
    if (online) release.remote.refresh();
    Place place{fmt::format("the release {} of {}", release.tag, settings_.repository),
                fmt::format("{}/releases/tag/{}", web_, http::percent_encode(release.tag, "/"))};
    plan_assets(release, place);
    plan_fields(release, place);
    if (options_.read_only) {
      release.lacks_files = release.lacks_files && online;
      release.stays_draft = release.remote.facts().find("draft").boolean_or(false);
    } else {
      places.push_back(std::move(place));
    }
  }
}

void GitHub::require_public() const {
  for (const Planned& release : releases_) {
    if (release.stays_draft) {
      throw Error(fmt::format("the index would point at the draft {}, which nobody can download",
                              release.tag),
                  "publish the release first, or pass --draft=false");
    }
    if (options_.read_only && release.lacks_files) {
      throw Error(fmt::format("the index would point at files that the release {} does not have",
                              release.tag),
                  "publish with `--to github,index`");
    }
  }
}

// GitHub lets a token tag a commit whose workflows differ from every branch's only if it may edit
// workflows, which a workflow's own never may. A branch can move on while the release is built.
void GitHub::explain_refused_tag(const Planned& release, const std::function<void()>& request) const
    try {
  request();
} catch (const Error& error) {
  if (!makes_tag(release) || error.hint() != api_->access_hint()) throw;
  throw Error(error.what(),
              fmt::format("{}. If it has that, it may lack the right to tag this commit, since the "
                          "workflows have changed: run `git push origin {}:refs/tags/{}`, then "
                          "publish again",
                          error.hint(), commit_to_tag(), release.tag));
}

void GitHub::upload(Planned& release) const {
  explain_refused_tag(release, [&] { release.remote.create(release.fields); });
  for (const AssetSource& asset : std::exchange(release.assets, {})) {
    const bool kept = release.remote.compare(asset) == GitHubRelease::State::equal;
    release.remote.put(asset);
    if (!kept) console::print(fmt::format("{}: uploaded {}", release.tag, asset.name));
  }
}

void GitHub::stage() {
  if (options_.read_only) return;
  for (Planned& release : releases_) {
    const Value& facts = release.remote.facts();
    if (!facts || facts.find("draft").boolean_or(false)) upload(release);
  }
}

void GitHub::send() {
  if (options_.read_only) return;
  for (Planned& release : releases_) upload(release);
  auto place = places.begin();
  for (Planned& release : releases_) {
    explain_refused_tag(release, [&] { release.remote.update(release.edits); });
    place->url = release.remote.facts().find("html_url").string_or(place->url);
    ++place;
  }
  if (is_private_)
    console::print(settings_.repository +
                   " is private, so installers cannot fetch its files by URL");
}

}  // namespace km
