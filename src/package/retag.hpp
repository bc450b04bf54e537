// Gives any wheel other tags or another local version, without unpacking its files.
#pragma once

#include <map>

#include "audit/finding.hpp"
#include "base/files.hpp"
#include "base/zip_writer.hpp"
#include "pypack/wheel_name.hpp"

namespace km {

// Each list of tags replaces the wheel's; `+tag` adds to it and `-tag` takes from it.
struct TagChanges {
  Strings python;
  Strings abi;
  Strings platform;
  std::optional<std::string> local_version;  // an empty one removes the label
};

struct Retagging {
  WheelName from;
  WheelName to;
  std::string file_name;
  std::string dist_info;  // as it is now
  // By their present names: the top-level folders that move, and the members that change.
  std::map<std::string, std::string> new_folders;
  std::map<std::string, std::string> new_texts;

  bool changes_contents() const { return !new_folders.empty() || !new_texts.empty(); }
};

// Throws InputError for a bad tag, or a wheel that cannot be made consistent.
Retagging plan_retagging(const ZipReader& wheel, const TagChanges& changes);
// Leaves it to the caller to commit `zip`.
void write_retagged(const ZipReader& wheel, const Retagging& plan, ZipWriter& zip);

// Whether the tags that a wheel is to get are true of its binaries.
// Whether `to` claims anything that `from` does not. Only then is it worth unpacking the wheel.
bool promises_more(const WheelName& from, const WheelName& to);

// What is false of those further claims; what the old tags claimed is not judged again. Large
// binaries pass through `scratch`. Throws InputError if a member is damaged.
Findings check_new_tags(const fs::path& wheel, const WheelName& from, const WheelName& to,
                        const fs::path& scratch);

}  // namespace km
