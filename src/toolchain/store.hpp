// KERNMILL_HOME: one folder for each pinned toolchain, named by what is in it. A folder is made
// elsewhere and renamed into place, so one that exists is whole, and its files never change.
#pragma once

#include "base/error.hpp"
#include "base/locks.hpp"
#include "formats/lockfile.hpp"
#include "toolchain/toolchain.hpp"

namespace km {

// How to make one toolchain.
struct Recipe {
  std::string name;    // in the lock file
  std::string source;  // as in Pin
  // conda: specs. pypi: one requirement. archive: a URL and a version for each part.
  Strings specs;
  Strings parts;  // archive: their names, if there are several
  // conda: specs like "name=13" that are solved apart from `specs`, and give only that package.
  Strings apart;
  std::string cpu;  // of a wheel
  // conda: which of the solved packages to install.
  std::function<bool(const std::string&)> wanted;
  // Others: where a member of the archive goes, or "".
  std::function<std::string(std::string_view)> place;
  // Last changes to the new folder.
  std::function<void(const fs::path&)> finish;
  // A folder in it that only some builds need. It is added to an installed tree that lacks it.
  std::string extra;
};

// A download is not the file that is pinned. Nothing may be used in its place.
class PinMismatch : public Error {
 public:
  using Error::Error;
};

struct StoreOptions {
  bool offline = false;
  bool update = false;  // resolve again, whatever is locked or installed
};

// That of the tree which the pin installs.
std::string seal_of(const Pin& pin);

struct Installed {
  Tree tree;
  Pin pin;
};

class Store {
 public:
  Store(fs::path home, const StoreOptions& options) : home_(std::move(home)), options_(options) {}

  // What `locked` pins; with no pin, what this recipe gave here before; else the newest.
  Installed ensure(const Recipe& recipe, const Pin* locked);
  std::vector<Installed> list() const;
  void remove(const Installed& installed);
  const fs::path& home() const { return home_; }
  const StoreOptions& options() const { return options_; }

 private:
  Installed locate(const std::string& name, const Pin& pin) const;
  Installed install(const Recipe& recipe, const Pin* pin);
  const fs::path& work();

  fs::path home_;
  StoreOptions options_;
  std::optional<ScratchDir> work_;
  std::map<fs::path, Pin> resolved_;  // in this run
};

fs::path toolchain_home();

}  // namespace km
