// What an artifact is made from. Its digest goes into the artifact, so that `publish` and `test`
// can tell a stale one, whatever git has or has not been told.
#pragma once

#include "base/hash.hpp"
#include "project/compiler_inputs.hpp"
#include "project/distribution.hpp"
#include "project/project.hpp"
#include "project/source_tree.hpp"

namespace km {

class Sources {
 public:
  Sources() = default;
  // Reads the files now. `settings` is whatever else the artifact depends on.
  Sources(fs::path root, SourceFiles files, std::string settings, FileDigests& digests,
          const MachineInputs& machine = {});

  const SourceFiles& files() const { return files_; }
  // Of the files' names and contents alone.
  std::string content_digest() const;
  // `made` are files that the build itself writes, and so no sources.
  std::string digest(const Strings& made = {}) const;
  // The same, unless a file has changed since it was read: then one that no sources have.
  std::string settled_digest(FileDigests& digests, const Strings& made = {}) const;
  // Whether one that lies outside the root, or that a link leads out to, has uncommitted changes.
  bool edited_outside() const;
  // Of what absolute paths lead to; empty if there are none.
  const std::string& machine_digest() const { return machine_; }
  // False also if `digest` is from a machine that has other of those paths than this one.
  bool machine_differs(const std::string& digest) const;

 private:
  fs::path root_;
  SourceFiles files_;
  std::map<std::string, std::string> contents_;
  std::string settings_;
  std::string machine_;  // "NAMES:CONTENTS"
};

// Each throws InputError for a source that is missing or cannot be read.
// `package` receives the files that a variant holds, relative to `python_dir()`.
Sources variant_sources(const Project& project, FileDigests& digests, Strings* package = nullptr);
Sources wheel_sources(const Project& project, const Distribution& distribution,
                      FileDigests& digests);
// The readme and the licences. They matter to a release, and not to a test.
Sources description_sources(const Distribution& distribution, FileDigests& digests);

// Not the hook's other arguments: they may name files that are private for a reason.
Strings hook_scripts(const Distribution& distribution);

// The files of an sdist or an export: those that git tracks and `[tool.kernmill.sdist]` chooses,
// and whatever the compilers need, some of which may lie outside the root.
SourceFiles shipped_sources(const Project& project, SourceTree& tree);

}  // namespace km
