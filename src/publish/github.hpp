// A new release is a draft until it has every file, so nobody sees half of one, and a repository
// with immutable releases takes it. It stays one until PyPI and the Hub have taken theirs.
#pragma once

#include <list>

#include "publish/destination.hpp"
#include "publish/github_release.hpp"

namespace km {

struct GitHubOptions {
  bool clobber = false;
  bool with_metadata = false;  // an index points here, and promises each wheel's METADATA
  bool read_only = false;      // only for that index
};

class GitHub : public Destination {
 public:
  GitHub(const Shipment& shipment, GitHubSettings settings, const GitHubOptions& options)
      : shipment_(shipment), settings_(std::move(settings)), options_(options) {}

  void check() override;
  void sign_in() override;
  void ask_permission() override;
  void plan(bool online) override;
  void stage() override;
  void send() override;

  // After `check`: whether any release gets it, and where it will be.
  bool takes(const DistFile& file) const { return !url_of(file, file.variant).empty(); }
  // On the release of `variant`, if several have it.
  std::string url_of(const DistFile& file, const std::string& variant) const;
  // After `plan`: throws unless all files can be downloaded once it has sent.
  void require_public() const;

 private:
  struct Planned {
    std::string tag;
    DistFiles files;
    GitHubRelease remote;
    std::vector<AssetSource> assets;
    Value fields;  // to create it with
    Value edits = Value::table();
    bool tag_exists = false;
    bool stays_draft = false;
    bool lacks_files = false;
  };

  std::string fill(std::string text, const std::string& variant) const;
  std::string tag_of(const std::string& variant) const;
  std::string download_url(const std::string& tag, const std::string& name) const;
  Strings token_variables() const;
  // What a new tag is to name; empty if the repository holds none of the sources.
  std::string commit_to_tag() const;
  void check_commit();
  bool makes_tag(const Planned& release) const {
    return !commit_to_tag().empty() && !release.tag_exists;
  }
  void upload(Planned& release) const;
  void explain_refused_tag(const Planned& release, const std::function<void()>& request) const;
  void plan_assets(Planned& release, Place& place) const;
  void plan_fields(Planned& release, Place& place) const;

  const Shipment& shipment_;
  GitHubSettings settings_;
  GitHubOptions options_;
  std::string web_;  // the repository's page
  bool is_private_ = false;
  std::optional<Service> api_;
  std::list<Planned> releases_;
};

// "owner/name" of the checkout's origin if that is on GitHub, else of the running workflow.
std::string github_repository_of(const fs::path& root);
// For `Shipment::outer_commits`.
std::map<std::string, std::string> outer_commits(const fs::path& root);

}  // namespace km
