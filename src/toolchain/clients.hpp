// The registries' own clients, so that users' mirrors, proxies and certificates just work.
#pragma once

#include "base/machine.hpp"
#include "formats/lockfile.hpp"

namespace km {

// Both download into `work`, whose growth is the progress that they show under `title`.

// Runs micromamba, mamba or conda; with none of them, py-rattler, which it installs in `home`.
class CondaClient {
 public:
  CondaClient(fs::path work, const fs::path& home, std::string title);

  // The packages that `specs` need, without hashes.
  std::vector<Package> solve(const Strings& specs) const;
  // Installs exactly these, and returns them with the hashes of the files that were used.
  std::vector<Package> install(const std::vector<Package>& packages, const fs::path& prefix) const;

 private:
  std::string call(Strings argv, const Strings& specs) const;

  fs::path work_;
  std::string title_;
  std::string program_;  // empty for py-rattler
  fs::path rattler_;
};

// Fetches one wheel without its dependencies. `tags` picks a pinned build, if not empty.
fs::path download_wheel(const std::string& requirement, const std::string& cpu,
                        const std::string& tags, const fs::path& work, const std::string& title);

// Fetches into `dir` the wheels that `python` would install, with their dependencies.
void download_wheels(const fs::path& python, const Strings& requirements, const fs::path& dir,
                     const fs::path& work, const std::string& title);
Package package_of_wheel(const fs::path& file);

// Installs wheels, with their dependencies, into the virtual environment of `python`. `index`
// replaces pip's own, if not empty.
void install_wheels(const fs::path& python, const Strings& requirements, const std::string& index,
                    const fs::path& work, const std::string& title);

// conda's name for this machine's platform.
std::string conda_subdir(const std::string& cpu = host_cpu());
// Among those requirements, it lets pip build one that has no wheel.
inline constexpr const char* kOrFromSource = "--prefer-binary";

}  // namespace km
