// Holds wheels and variants to the sources as they are now.
#pragma once

#include "engine/step_cache.hpp"
#include "package/build_record.hpp"
#include "project/sources.hpp"

namespace km {

class Freshness {
 public:
  explicit Freshness(Project project);
  // Null if `root` is empty or holds no project with its sources, as where only tests are run.
  static std::unique_ptr<Freshness> of(const fs::path& root);

  const Project& project() const { return project_; }
  const Distribution& distribution();
  // Of the project's wheels, or of its variants.
  const Sources& sources(bool wheel);
  // `artifact` is a wheel or a variant's folder. The answer completes "ARTIFACT ...", and is empty
  // if it is fresh or of another project.
  std::string staleness(const fs::path& artifact);
  // Fresh, and of this project.
  bool is_current(const fs::path& artifact);
  // Throws if it is stale, if its readme, a licence or a toolchain is, or if it has an untracked
  // file.
  void require_fit_to_publish(const fs::path& artifact);

 private:
  struct Account;

  Account account_of(const fs::path& artifact);
  Account variant_account(const fs::path& dir) const;
  Account wheel_account(const fs::path& wheel);
  std::string staleness(const Account& account);
  std::string guess_staleness(const Account& account);
  bool is_of_other_commit(const Account& account) const;

  Project project_;
  StepCache cache_;
  std::string commit_;
  std::optional<Distribution> distribution_;
  std::map<bool, Sources> sources_;
  std::optional<Sources> description_;
};

// Throws for the files that git does not track, unless the manifest spells them or they were
// `made`.
void require_tracked(const SourceFiles& files, const Strings& made = {});
// Throws for a debug build, and without `partial` for one that lacks what the project asks for.
void require_release_build(const fs::path& artifact, const Lineage& lineage, bool partial);

}  // namespace km
