// One release on GitHub, and its assets.
//
// GitHub cannot overwrite an asset. A replacement is uploaded under a spare name and renamed once
// the old one is deleted, so the name is unserved only for a moment and the bytes are never lost.
#pragma once

#include <map>

#include "publish/destination.hpp"
#include "publish/service.hpp"

namespace km {

// From a file, or from `text`.
struct AssetSource {
  std::string name;
  fs::path path;
  std::string text;
  uint64_t size = 0;
  std::string sha256;
  bool may_replace = false;

  static AssetSource of_text(std::string name, std::string text, bool may_replace);
};

class GitHubRelease {
 public:
  enum class State { absent, equal, different };

  // `repository` is "owner/name".
  GitHubRelease(Service& api, const std::string& repository, std::string tag)
      : api_(api), repository_("/repos/" + repository), tag_(std::move(tag)) {}

  // Reads the release, which may be a draft, and lists its assets.
  void refresh();
  // As GitHub describes it; absent if there is none.
  const Value& facts() const { return release_; }
  size_t asset_count() const { return assets_.size(); }
  State compare(const AssetSource& source);
  // Whether it has an asset of this name that is not known to have other bytes.
  bool may_have(const std::string& name, const std::string& sha256) const;
  std::optional<std::string> text_of(const std::string& name);

  // Each of these does nothing if it is done already.
  void create(const Value& fields);
  void put(const AssetSource& source);
  void update(const Value& fields);

 private:
  struct Asset {
    int64_t id = 0;
    uint64_t size = 0;
    std::string sha256;  // older assets have none, until they are downloaded
    bool whole = false;
  };

  void list_assets();
  void note(const Value& asset);
  // The whole asset of that name, or else its spare; null if there is neither.
  Asset* current(const std::string& name);
  bool holds(Asset& asset, const AssetSource& source);
  void fetch(const Asset& asset, const Sink& sink);
  void settle(const AssetSource& source);
  void upload(const AssetSource& source, const std::string& name);
  void remove(const std::string& name);
  void rename(const std::string& from, const std::string& to);
  std::string asset_path(const Asset& asset) const;
  std::string release_path() const;

  Service& api_;
  std::string repository_;
  std::string tag_;
  Value release_;
  std::map<std::string, Asset> assets_;
};

// Each project has a marked part of a release's notes. The rest belongs to whoever wrote it.
// Begins the notes of a release that kernmill made, which tells its own unfinished draft from one
// that somebody means to publish later.
constexpr std::string_view kOwnRelease = "<!-- made by kernmill -->";

// `notes` with the shipment's part added, or brought up to date. `preface` is the user's Markdown.
std::string with_own_notes(const std::string& notes, const Shipment& shipment,
                           const std::string& preface, const std::vector<UvPin>& pins);

}  // namespace km
