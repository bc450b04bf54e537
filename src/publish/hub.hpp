// Variants go to `build/` on a version's branch, and the card to `main`.
//
// Every commit is worked out from what the repository has at that moment, so one that was lost is
// made again, and one whose answer was lost is not.
#pragma once

#include "publish/destination.hpp"
#include "publish/hub_repo.hpp"

namespace km {

class Hub : public Destination {
 public:
  Hub(const Shipment& shipment, HubSettings settings, bool quiet = false)
      : shipment_(shipment), settings_(std::move(settings)), quiet_(quiet) {}

  void check() override;
  void sign_in() override;
  void ask_permission() override;
  void plan(bool online) override;
  void stage() override;
  void send() override;

 private:
  // What one branch should hold.
  struct Goal {
    std::string branch;
    std::string summary;
    std::string description;
    std::vector<HubFile> files;
    Strings swept;  // patterns of other files, which are stale
    bool recursive = true;

    // Uploads and deletions.
    std::vector<HubFile> differences(const HubRepo::Tree& tree) const;
  };

  void renew_token();
  void require_privacy();
  Goal variants_goal(bool new_branch) const;
  bool has_branch(const std::string& name) const;
  void reach(const Goal& goal, const std::string& branch);

  const Shipment& shipment_;
  HubSettings settings_;
  bool quiet_;
  std::optional<HubService> api_;
  std::optional<HubRepo> repo_;
  std::string resource_;  // what a Trusted Publisher's token is for; empty with any other token
  std::string user_;
  std::optional<Strings> branches_;  // nothing if there is no repository yet
  std::vector<Goal> goals_;
  bool inherits_stale_files_ = false;
  bool committed_ = false;
  Value pull_requests_ = Value::list();
};

// The name of the account whose token is stored. Nothing if there is no token.
std::optional<std::string> hub_user();

}  // namespace km
