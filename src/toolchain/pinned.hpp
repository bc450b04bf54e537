#pragma once

#include "toolchain/store.hpp"
#include "toolchain/table.hpp"
#include "toolchain/toolchain.hpp"

namespace km {

// One project's pinned toolchains: installs what its cells need and keeps its kernmill.lock.
class PinnedToolchains {
 public:
  // With `frozen`, a toolchain that the lock lacks is an error.
  PinnedToolchains(Store& store, Table table, const fs::path& project_dir, bool frozen);

  Toolchain provide(const Needs& needs);
  // One part by itself.
  Tree ensure(const Recipe& recipe);
  // One of `Needs::depends`. With `local_first`, a checkout that a variable names goes before pins.
  Sdk dependency(const std::string& name, bool local_first = false);
  // Include folders of a Python package, which is named as "name==version".
  Sdk headers(const std::string& requirement, const Strings& folders, const std::string& cpu);
  // The folder of a generator's Python packages. Empty if the active python3 needs none of them.
  fs::path generator_packages(const std::string& generator, const Strings& requirements);

  // What `provide` has used.
  const Lock& used() const { return used_; }
  // Adds those to kernmill.lock. With `prune`, drops every other entry. True if it changed.
  bool save(bool prune = false) const;

 private:
  // Null if the lock lacks it.
  const Pin* pin_of(const std::string& name) const;
  // From the registry or the lock, else from CUTLASS_SRC_DIR, else from the upstream archive.
  Sdk cutlass(const std::string& name);
  Sdk stable_abi_shim(bool local_first);
  Compiler gcc(const Needs& needs);
  Sdk torch(const Needs& needs);
  Toolkit cuda(const Version& version, const std::string& cpu);

  Store& store_;
  Table table_;
  fs::path lock_path_;
  bool frozen_;
  Lock lock_;
  Lock used_;
  std::map<std::string, Tree> trees_;
};

}  // namespace km
