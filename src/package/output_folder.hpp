#pragma once

#include "base/locks.hpp"
#include "package/hub_layout.hpp"

namespace km {

// A build folder. Variants are written aside first and then swapped in, so that each is always
// whole, and a failure before `commit` changes none of them.
class OutputFolder {
 public:
  explicit OutputFolder(fs::path dir) : dir_(std::move(dir)) {}

  // Returns the folder that has these files: the variant's own, if it already has exactly them.
  fs::path stage(const std::string& variant, const FileSet& files, FileDigests& digests);
  void discard(const std::string& variant) { std::erase(staged_, variant); }
  void commit();

 private:
  fs::path dir_;
  std::optional<ScratchDir> staging_;
  Strings staged_;
};

}  // namespace km
