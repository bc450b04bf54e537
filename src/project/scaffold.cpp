#include "project/scaffold.hpp"

#include "base/embedded.hpp"
#include "base/error.hpp"
#include "formats/kernel_name.hpp"
#include "project/build_toml.hpp"

namespace km {
namespace {

// The Torch scaffold's paths, and the one include that follows them.
std::string in_builder_layout(std::string text) {
  for (const auto& [ours, theirs] :
       {std::pair{"csrc/scale_add.h", "torch-ext/torch_binding.h"},
        std::pair{"csrc/scale_add_cpu.cpp", "@MODULE@_cpu/@MODULE@_cpu.cpp"},
        std::pair{"csrc/scale_add_cuda.cu", "@MODULE@_cuda/@MODULE@.cu"},
        std::pair{"\"scale_add.h\"", "\"../torch-ext/torch_binding.h\""},
        std::pair{"include = [\"csrc\"]\n", ""}})
    text = replace_all(text, ours, theirs);
  return text;
}

// The binding's branches for the backends whose dispatch key is neither CUDA nor CPU by name.
std::string further_dispatch(const Strings& backends) {
  std::string text;
  for (const auto& [backend, define, key] :
       {std::tuple{"rocm", "ROCM", "CUDA"}, std::tuple{"xpu", "XPU", "XPU"},
        std::tuple{"metal", "METAL", "MPS"}}) {
    if (!contains(backends, backend)) continue;
    text += fmt::format(
        "#elif defined({}_KERNEL)\n  m.impl(\"scale_add\", c10::DispatchKey::{}, &scale_add_op);\n",
        define, key);
  }
  return text;
}

}  // namespace

std::map<std::string, std::string> scaffold(const ScaffoldOptions& options) {
  const size_t slash = options.repo_id.find('/');
  const std::string repo = options.repo_id.substr(slash + 1);
  const std::string name = replace_all(lower(repo), "_", "-");
  if (!is_repository_id(options.repo_id) || !is_kernel_name(name)) {
    throw InputError(fmt::format("--name cannot be \"{}\"", options.repo_id),
                     "write OWNER/NAME, like acme/fast-relu: NAME has two or more letters, digits "
                     "and dashes, a letter first");
  }
  // It is pasted into TOML, Python and Markdown, where it must stay text.
  if (!is_word_with(options.license, "-.+ ")) {
    throw InputError(fmt::format("--license cannot be \"{}\"", options.license),
                     "write a licence id, like Apache-2.0");
  }
  const std::string framework = framework_name(options.framework);
  Strings layers{"common", framework + "/base"};
  for (const std::string& backend : options.backends) {
    if (!options.builder_layout && !is_one_of(backend, {"cpu", "cuda"})) {
      throw InputError(fmt::format("there is no scaffold for the {} backend", backend),
                       "choose from: cpu, cuda");
    }
    layers.push_back(fmt::format("{}/{}", framework, backend));
    if (options.builder_layout) layers.push_back("builder/" + backend);
  }
  if (options.builder_layout) layers.emplace_back("builder/base");
  const std::map<std::string, std::string> values{
      {"@NAME@", name},
      {"@MODULE@", replace_all(name, "-", "_")},
      {"@REPO@", options.repo_id},
      {"@DISPATCH@", further_dispatch(options.backends)},
      // On MPS, only the pointer of a tensor with no offset is its MTLBuffer.
      {"@DENSE@", contains(options.backends, "metal") ? "clone(at::MemoryFormat::Contiguous)"
                                                      : "contiguous()"},
      {"@LICENSE@", options.license},
      {"@BACKENDS@", "[\"" + join(options.backends, "\", \"") + "\"]"}};
  const auto fill = [&](std::string text) {
    if (options.builder_layout) text = in_builder_layout(text);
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
  // ROCm takes the CUDA source, through hipify.
  if (contains(options.backends, "rocm")) {
    files[fill("csrc/scale_add_cuda.cu")] =
        fill(std::string(embedded("scaffold/torch/cuda/csrc/scale_add_cuda.cu.in")));
  }
  return files;
}

void write_scaffold(const std::map<std::string, std::string>& files, const fs::path& dir,
                    bool overwrite, const std::string& hint) {
  Strings created;
  for (const auto& [path, text] : files) {
    if (!fs::exists(fs::symlink_status(dir / path))) {
      created.push_back(path);
    } else if (!overwrite || is_dir(dir / path)) {
      throw InputError(fmt::format("{} already exists; nothing was written", (dir / path).string()),
                       hint);
    }
  }
  try {
    for (const auto& [path, text] : files) write_file(dir / path, text);
  } catch (const Error&) {
    std::error_code ignored;
    for (const std::string& path : created) fs::remove(dir / path, ignored);
    throw;
  }
}

}  // namespace km
