// What kernel-builder's verbs share. Each group declares its own in a file builder_*.cpp.
#pragma once

#include "base/error.hpp"
#include "cli/grammar.hpp"
#include "pipeline/options.hpp"
#include "project/project.hpp"
#include "publish/shipment.hpp"

namespace km::cli {

void add_project_verbs(Subcommand root);
void add_build_verbs(Subcommand root);
void add_upload_verb(Subcommand root);
void add_check_verbs(Subcommand root);
void add_pyproject_verbs(Subcommand root);
void add_shell_verbs(Subcommand root);

// kernel-builder ends with status 2 only for what its parser refuses, so whatever `action` throws
// gives 1.
Subcommand add_verb(Subcommand root, const char* name, const char* help,
                    std::function<void()> action);
// Also declares KERNEL_DIR. `action` gets it as a canonical path, once it is known to be a folder.
Subcommand add_folder_verb(Subcommand root, const char* name, const char* help,
                           std::function<void(const fs::path&)> action);

// build.toml alone, whether or not the files that it names exist.
Project read_manifest(const fs::path& dir);
// For each need that flake.nix seems to have, and that [tool.kernmill] does not state.
void warn_of_flake(const Project& project);
// Those of the first of `result`, `build` and `dir` itself that has any. Throws for none.
std::vector<HubVariant> require_variants(const fs::path& dir);

struct NixFlags {
  std::string max_jobs;
  std::string cores;
  bool print_logs = false;
};

void add_nix_flags(Subcommand verb, NixFlags& flags);
// Nix runs `max_jobs` builds with `cores` each, and takes 0 cores for all. 0 if neither is given.
unsigned jobs_for(const NixFlags& flags);
// Builds the cells into `out`, which is new, and checks that they load. Throws for a failure.
void build_for_builder(const MatrixOptions& matrix, const NixFlags& flags, const fs::path& out);

struct UploadFlags {
  std::string repo_id;
  std::string branch;
  std::string repo_type;
  Strings allowed_hosts;
  bool is_private = false;
  bool create_pr = false;
  std::string output_json;
  bool quiet = false;
};

void add_upload_flags(Subcommand verb, UploadFlags& flags);
// Throws for what would stop the upload of the project in `dir`, whatever is built.
void check_upload(const UploadFlags& flags, const fs::path& dir);
// `built` is searched for variants.
void upload_variants(const UploadFlags& flags, const fs::path& dir, const fs::path& built);

}  // namespace km::cli
