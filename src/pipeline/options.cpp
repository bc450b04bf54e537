#include "pipeline/options.hpp"

#include "base/files.hpp"

namespace km {

Strings cell_arguments(const CellOptions& options) {
  const auto& [matrix, build] = options;
  Strings args;
  for (const std::string& dir : matrix.dirs) args.push_back(fs::absolute(dir));
  const std::vector<std::pair<const char*, Strings>> lists{
      {"torch", matrix.torch},       {"cuda", matrix.cuda},
      {"backends", matrix.backends}, {"cpu", matrix.cpus},
      {"python", matrix.python},     {"python-tags", {matrix.python_tags}},
      {"archs", matrix.archs},       {"variant", matrix.variants},
      {"targets", matrix.targets},   {"toolchain", {matrix.toolchain}},
      {"verify", {build.verify}},    {"no-shortcuts", build.no_shortcuts},
      {"cxx-abi", matrix.cxx_abis}};
  for (const auto& [name, values] : lists) {
    for (const std::string& value : values) {
      if (!value.empty()) args.push_back(fmt::format("--{}={}", name, value));
    }
  }
  for (const auto& [flag, set] : {std::pair{"--strict", matrix.strict},
                                  {"--local", matrix.local},
                                  {"--debug", matrix.debug},
                                  {"--verbose", build.verbose},
                                  {"--locked", matrix.locked},
                                  {"--offline", matrix.offline},
                                  {"--keep-going", build.keep_going},
                                  {"--plain", build.plain}}) {
    if (set) args.emplace_back(flag);
  }
  return args;
}

}  // namespace km
