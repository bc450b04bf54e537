#include "toolchain/cuda_exports.hpp"

#include "base/machine.hpp"
#include "toolchain/clients.hpp"

namespace km {

Recipe toolkit_recipe(const std::string& name, const Version& version, const Strings& packages) {
  Recipe recipe{.name = fmt::format("{}-{}-{}", name, version.str(), conda_subdir()),
                .source = "conda"};
  for (const std::string& spec : packages) {
    (has(spec, "={major}") ? recipe.apart : recipe.specs)
        .push_back(replace_all(replace_all(spec, "{series}", version.str()), "{major}",
                               std::to_string(version.major())));
  }
  recipe.specs.push_back("cuda-version=" + version.str());
  return recipe;
}

Recipe cuda_exports_recipe(const Version& version) {
  Recipe recipe = toolkit_recipe(
      "cuda-exports", version,
      {"cuda-cudart", "cuda-driver-dev", "cuda-nvrtc-dev", "libcublas-dev", "libcufft-dev",
       "libcurand-dev", "libcusolver-dev", "libcusparse-dev", "libnpp-dev", "libnvjpeg-dev",
       "libnvfatbin-dev", "libnvjitlink-dev={series}", "cuda-nvml-dev={major}"});
  // Some have their files in a companion, such as cuda-cudart_linux-64.
  recipe.wanted = [specs = recipe.specs](const std::string& name) {
    const std::string own = name.substr(0, name.find('_'));
    return own != "cuda-version" && std::ranges::any_of(specs, [&](const std::string& spec) {
             return spec.substr(0, spec.find('=')) == own;
           });
  };
  recipe.finish = [](const fs::path& dir) {
    fs::remove_all(cuda_libraries_in(dir).parent_path() / "include");
  };
  return recipe;
}

fs::path cuda_libraries_in(const fs::path& toolchain) {
  return toolchain / "targets" / cuda_target_name() / "lib";
}

std::string cuda_target_name() { return host_cpu() == "x86_64" ? "x86_64-linux" : "sbsa-linux"; }

}  // namespace km
