// The Torch and CUDA versions that a repository's uv.lock, pylock.toml or poetry.lock installs.
#pragma once

#include "formats/document.hpp"

namespace km {

struct LockSource {
  fs::path file;
  Strings extras;
  Strings groups;
  Value origin;  // for messages
};

// `setting` is a path from `root`, or a table with `file`, `extras` and `groups`.
LockSource read_lock_source(const Value& setting, const fs::path& root);

struct LockedTorch {
  Version torch;
  std::optional<Version> cuda;  // none for a Torch without CUDA
  bool operator==(const LockedTorch&) const = default;
};

// For Linux and CPython. Throws InputError unless the file gives exactly one answer.
LockedTorch locked_torch(const LockSource& source, const std::string& cpu, const Version& python);

// An sdist carries the lock's answers under this name, since the lock may lie outside the project.
constexpr const char* kSdistLock = "locked-torch.toml";
std::string sdist_lock(const LockSource& source);

}  // namespace km
