#include "toolchain/cuda_exports.hpp"

#include "base/machine.hpp"
#include "toolchain/clients.hpp"

namespace km {

Recipe cuda_exports_recipe(const Version& version) {
  const Strings packages{"cuda-cudart",  "cuda-driver-dev", "cuda-nvrtc-dev",  "libcublas-dev",
                         "libcufft-dev", "libcurand-dev",   "libcusolver-dev", "libcusparse-dev"};
  Strings specs = packages;
  specs.push_back("cuda-version=" + version.str());
  return {.name = fmt::format("cuda-exports-{}-{}", version.str(), conda_subdir()),
          .source = "conda",
          .specs = specs,
          // Some have their files in a companion, such as cuda-cudart_linux-64.
          .wanted =
              [packages](const std::string& name) {
                return contains(packages, name.substr(0, name.find('_')));
              },
          .finish =
              [](const fs::path& dir) {
                fs::remove_all(cuda_libraries_in(dir).parent_path() / "include");
              }};
}

fs::path cuda_libraries_in(const fs::path& toolchain) {
  return toolchain / "targets" / cuda_target_name() / "lib";
}

std::string cuda_target_name() { return host_cpu() == "x86_64" ? "x86_64-linux" : "sbsa-linux"; }

}  // namespace km
