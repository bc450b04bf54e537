#include "project/scaffold.hpp"

#include "base/embedded.hpp"
#include "base/error.hpp"
#include "project/build_toml.hpp"

namespace km {
namespace {

// These are pasted into TOML, Python and Markdown, where they must stay text.
bool is_plain(std::string_view text, std::string_view extra) {
  return !text.empty() &&
         std::ranges::all_of(text, [&](char c) { return is_word_char(c) || has(extra, {&c, 1}); });
}

}  // namespace

std::map<std::string, std::string> scaffold(const ScaffoldOptions& options) {
  const size_t slash = options.repo_id.find('/');
  const std::string repo = options.repo_id.substr(slash + 1);
  const std::string name = replace_all(lower(repo), "_", "-");
  if (slash == std::string::npos || !is_plain(options.repo_id.substr(0, slash), "-.") ||
      !is_kernel_name(name)) {
    throw InputError(fmt::format("--name cannot be \"{}\"", options.repo_id),
                     "write OWNER/NAME, like acme/fast-relu: NAME has two or more letters, digits "
                     "and dashes, a letter first");
  }
  if (!is_plain(options.license, "-.+ ")) {
    throw InputError(fmt::format("--license cannot be \"{}\"", options.license),
                     "write a licence id, like Apache-2.0");
  }
  const std::string framework = framework_name(options.framework);
  Strings layers{"common", framework + "/base"};
  for (const std::string& backend : options.backends) {
    if (!is_one_of(backend, {"cpu", "cuda"})) {
      throw InputError(fmt::format("there is no scaffold for the {} backend", backend),
                       "choose from: cpu, cuda");
    }
    layers.push_back(fmt::format("{}/{}", framework, backend));
  }
  const std::map<std::string, std::string> values{
      {"@NAME@", name},
      {"@MODULE@", replace_all(name, "-", "_")},
      {"@REPO@", options.repo_id},
      {"@LICENSE@", options.license},
      {"@BACKENDS@", "[\"" + join(options.backends, "\", \"") + "\"]"}};
  const auto fill = [&](std::string text) {
    for (const auto& [marker, value] : values) text = replace_all(text, marker, value);
    return text;
  };
  // Files of one path in several layers are joined.
  std::map<std::string, std::string> files;
  for (const std::string& layer : layers) {
    const std::string prefix = fmt::format("scaffold/{}/", layer);
    for (const EmbeddedFile& file : embedded_files()) {
      if (!file.path.starts_with(prefix)) continue;
      const std::string path = fs::path(file.path.substr(prefix.size())).replace_extension();
      files[fill(replace_all(path, "dot-", "."))] += fill(std::string(file.text));
    }
  }
  return files;
}

}  // namespace km
