// The flags of `publish`, as typed.
#pragma once

#include "pipeline/options.hpp"
#include "project/publish_settings.hpp"
#include "project/release.hpp"

namespace km {

struct PublishOptions : CellOptions {
  ReleaseOverrides release;
  Strings to;
  std::string from;
  bool build_first = false;
  bool check = false;
  bool dry_run = false;
  bool clobber = false;
  bool partial = false;
  bool no_sdist = false;
  Strings allow;  // codes of the audit
  Strings allowed_hosts;

  std::string github_repo;
  std::string tag;
  std::string draft;  // "true", "false" or empty
  std::string prerelease;
  std::string index_dir;
  std::string index_files;
  std::string pypi_variant;
  std::string repo_id;
  std::string branch;
  std::string repo_type;  // can only be "kernel"
  bool is_private = false;
  bool create_pr = false;
};

// The table of the project in `root`, which may be empty, with the flags applied. Throws
// InputError.
PublishSettings publish_settings(const PublishOptions& options, const fs::path& root);

}  // namespace km
