#include "publish/github_release.hpp"

#include "base/hash.hpp"
#include "base/utf8.hpp"
#include "publish/destination.hpp"
#include "publish/uv_pins.hpp"
#include "pypack/pep508.hpp"

namespace km {
namespace {

std::string spare_name(const std::string& name) { return name + ".kernmill-new"; }

}  // namespace

AssetSource AssetSource::of_text(std::string name, std::string text, bool may_replace) {
  AssetSource source{.name = std::move(name),
                     .size = text.size(),
                     .sha256 = km::sha256(text),
                     .may_replace = may_replace};
  source.text = std::move(text);
  return source;
}

std::string GitHubRelease::release_path() const {
  return fmt::format("{}/releases/{}", repository_, release_.find("id").integer());
}

std::string GitHubRelease::asset_path(const Asset& asset) const {
  return fmt::format("{}/releases/assets/{}", repository_, asset.id);
}

void GitHubRelease::refresh() {
  release_ = api_.find(fmt::format("{}/releases/tags/{}", repository_, http::percent_encode(tag_)));
  if (!release_) {
    // That finds no draft. Of several drafts with one tag, every run takes the first that was made.
    for (const Value& release : api_.list(repository_ + "/releases?per_page=100")) {
      if (release.find("tag_name").string_or("") != tag_) continue;
      if (!release_ || release.find("id").integer() < release_.find("id").integer()) {
        release_ = release;
      }
    }
  }
  list_assets();
}

void GitHubRelease::list_assets() {
  assets_.clear();
  if (!release_) return;
  for (const Value& asset : api_.list(release_path() + "/assets?per_page=100")) note(asset);
}

void GitHubRelease::note(const Value& asset) {
  constexpr std::string_view kAlgorithm = "sha256:";
  const std::string digest = asset.find("digest").string_or("");
  assets_[asset.find("name").string()] = {
      .id = asset.find("id").integer(),
      .size = static_cast<uint64_t>(asset.find("size").integer()),
      .sha256 = digest.starts_with(kAlgorithm) ? digest.substr(kAlgorithm.size()) : "",
      .whole = asset.find("state").string_or("uploaded") == "uploaded"};
}

GitHubRelease::Asset* GitHubRelease::current(const std::string& name) {
  for (const std::string& candidate : {name, spare_name(name)}) {
    const auto found = assets_.find(candidate);
    if (found != assets_.end() && found->second.whole) return &found->second;
  }
  return nullptr;
}

void GitHubRelease::fetch(const Asset& asset, const Sink& sink) {
  http::Request request = api_.request("GET", asset_path(asset));
  request.headers = {{"Accept", "application/octet-stream"}};
  request.on_data = sink;
  api_.expect(request, "reading a published file");
}

bool GitHubRelease::holds(Asset& asset, const AssetSource& source) {
  if (asset.size != source.size) return false;
  if (asset.sha256.empty()) {
    Sha256 hash;
    fetch(asset, [&](std::string_view piece) { hash.update(piece); });
    asset.sha256 = hash.finish();
  }
  return asset.sha256 == source.sha256;
}

GitHubRelease::State GitHubRelease::compare(const AssetSource& source) {
  Asset* asset = current(source.name);
  if (asset == nullptr) return State::absent;
  return holds(*asset, source) ? State::equal : State::different;
}

bool GitHubRelease::may_have(const std::string& name, const std::string& sha256) const {
  const auto found = assets_.find(name);
  return found != assets_.end() && is_one_of(found->second.sha256, {"", sha256});
}

std::optional<std::string> GitHubRelease::text_of(const std::string& name) {
  const Asset* asset = current(name);
  if (asset == nullptr) return std::nullopt;
  std::string text;
  fetch(*asset, [&](std::string_view piece) { text += piece; });
  return text;
}

void GitHubRelease::create(const Value& fields) {
  bool known = true;
  reconcile([&] {
    if (!std::exchange(known, false)) refresh();
    if (!release_) release_ = api_.call(api_.request("POST", repository_ + "/releases", fields));
  });
}

void GitHubRelease::update(const Value& fields) {
  if (fields.entries().empty()) return;
  http::Request request = api_.request("PATCH", release_path(), fields);
  request.retries.repeat_any_method = true;
  release_ = api_.call(request);
}

void GitHubRelease::put(const AssetSource& source) {
  bool known = true;
  reconcile([&] {
    if (!std::exchange(known, false)) list_assets();
    settle(source);
  });
}

void GitHubRelease::settle(const AssetSource& source) {
  const std::string& name = source.name;
  const std::string spare = spare_name(name);
  // A failed upload leaves an empty asset, which holds on to its name.
  for (const std::string& some : {name, spare}) {
    if (assets_.contains(some) && !assets_[some].whole) remove(some);
  }
  if (!assets_.contains(name) && assets_.contains(spare)) rename(spare, name);
  if (!assets_.contains(name)) return upload(source, name);
  if (holds(assets_[name], source)) return remove(spare);
  // Another job may have put it there since the plan was made.
  if (!source.may_replace) refuse_to_replace("the release " + tag_, {name});
  if (!assets_.contains(spare) || !holds(assets_[spare], source)) {
    remove(spare);
    upload(source, spare);
  }
  remove(name);
  rename(spare, name);
}

void GitHubRelease::upload(const AssetSource& source, const std::string& name) {
  const std::string pattern = release_.find("upload_url").string();
  http::Request request = api_.request(
      "POST",
      fmt::format("{}?name={}", pattern.substr(0, pattern.find('{')), http::percent_encode(name)));
  // Uploads have a host of their own, which the API itself has just named.
  if (request.url.starts_with("https://") || api_.base().starts_with("http://")) {
    request.credentials.bearer = api_.token();
  }
  request.headers.emplace_back("Content-Type", "application/octet-stream");
  request.file.path = source.path;
  request.body = source.text;
  const http::Response response = api_.send(request, source.name);
  if (response.status == 422 && has(response.body, "already_exists")) {
    throw Unsure(api_.complaint(request, response), std::nullopt);
  }
  if (!response.ok()) api_.refused(request, response);
  const Value asset = api_.json_of(response);
  note(asset);
  const std::string stored = asset.find("name").string();
  const Asset& got = assets_[stored];
  if (stored == name && got.size == source.size && is_one_of(got.sha256, {"", source.sha256})) {
    return;
  }
  remove(stored);
  if (stored != name) {
    throw Error(
        fmt::format("GitHub stored {} as {}, which is now deleted", name, printable(stored)),
        "use only letters, digits and `-_+.` in the project's name and version");
  }
  throw Unsure(fmt::format("GitHub stored other bytes for {} than were audited", name), 0);
}

void GitHubRelease::remove(const std::string& name) {
  if (!assets_.contains(name)) return;
  api_.expect_or(404, api_.request("DELETE", asset_path(assets_[name])));
  assets_.erase(name);
}

void GitHubRelease::rename(const std::string& from, const std::string& to) {
  api_.expect(api_.request("PATCH", asset_path(assets_[from]), Value::table().set("name", to)));
  assets_[to] = assets_[from];
  assets_.erase(from);
}

std::string with_own_notes(const std::string& notes, const Shipment& shipment,
                           const std::string& preface, const std::vector<UvPin>& pins) {
  const std::string begin = fmt::format("<!-- kernmill: {} -->", canonical_name(shipment.name));
  const std::string end = replace_all(begin, "kernmill:", "end of");
  Strings parts{begin};
  if (!preface.empty()) parts.emplace_back(trim(preface));
  std::string source;
  if (const std::string& commit = shipment.release.commit; !commit.empty()) {
    const bool dirty = std::ranges::any_of(
        shipment.files, [](const DistFile& file) { return file.record && file.record->dirty; });
    // GitHub makes a link of "owner/name@commit".
    const std::string& repository = shipment.source_repository;
    source = fmt::format(", built from commit {}{}{}", repository.empty() ? "" : repository + "@",
                         commit, dirty ? " with uncommitted changes" : "");
  }
  parts.push_back(fmt::format("`{}` {}{}.", shipment.name, shipment.release.version, source));
  for (const UvPin& pin : pins) parts.push_back(fmt::format("```toml\n{}```", pins_text({pin})));
  parts.push_back(end);
  const std::string own = join(parts, "\n\n");

  const size_t from = notes.find(begin);
  const size_t to = notes.find(end, std::min(from, notes.size()));
  if (to == std::string::npos) return notes.empty() ? own : notes + "\n\n" + own;
  return notes.substr(0, from) + own + notes.substr(to + end.size());
}

}  // namespace km
