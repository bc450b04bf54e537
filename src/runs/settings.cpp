#include "runs/settings.hpp"

#include <cstdio>

#include "base/error.hpp"
#include "base/machine.hpp"
#include "base/process.hpp"

namespace km {
namespace {

template <class Parse>
auto parse_each(const Strings& values, std::string_view flag, std::string_view example,
                const Parse& parse) {
  std::vector<typename decltype(parse(""))::value_type> parsed;
  for (const std::string& word : split_values(values)) {
    const auto value = parse(word);
    if (!value) {
      throw InputError(fmt::format("{} cannot be \"{}\"", flag, word),
                       fmt::format("write it like `{} {}`", flag, example));
    }
    append_new(parsed, {*value});
  }
  return parsed;
}

Strings choices(const Strings& values, std::string_view flag, const Strings& known) {
  Strings chosen;
  for (std::string word : split_values(values)) {
    word = lower(word);
    if (word == "arm64") word = "aarch64";
    if (word == "amd64") word = "x86_64";
    if (!contains(known, word)) {
      throw InputError(fmt::format("{} cannot be \"{}\"", flag, word), suggest(word, known));
    }
    append_new(chosen, {word});
  }
  return chosen;
}

}  // namespace

Strings split_values(const Strings& values) {
  Strings words;
  append_new(words, split(join(values, ","), ",; "));
  return words;
}

Axes parse_axes(const MatrixOptions& options) {
  const auto python = [](std::string_view text) {
    const auto version = Version::parse(text);
    return version && is_python_version(*version) ? std::optional(version->series()) : std::nullopt;
  };
  return {parse_each(options.torch, "--torch", "2.12,2.13", Version::parse),
          parse_each(options.cuda, "--cuda", "12.9,13.0", parse_cuda_version),
          choices(options.backends, "--backends", known_backends()),
          choices(options.cpus, "--cpu", known_cpus()),
          parse_each(options.archs, "--archs", "8.0,9.0a", Arch::parse),
          parse_each(options.python, "--python", "3.11,3.12", python)};
}

Archs archs_from_environment() {
  Archs archs;
  for (const std::string& word : split(get_env("TORCH_CUDA_ARCH_LIST"), ",; \t\r\n")) {
    const auto arch = Arch::parse(word);
    if (!arch) {
      throw InputError(
          fmt::format("TORCH_CUDA_ARCH_LIST has \"{}\", which is not a CUDA arch", word),
          R"(write it like "8.0;9.0a;12.0+PTX", unset it, or pass --archs)");
    }
    append_new(archs, {*arch});
  }
  return archs;
}

uint64_t size_setting(const std::string& text, std::string_view name) {
  const auto size = parse_size(text);
  if (!size)
    throw InputError(fmt::format("{} cannot be \"{}\"", name, text), "write it like 500M or 20G");
  return *size;
}

fs::path cache_dir() { return storage_dir("KERNMILL_CACHE", "steps"); }

uint64_t cache_limit() {
  const std::string text = get_env("KERNMILL_CACHE_SIZE");
  return size_setting(text.empty() ? "20G" : text, "KERNMILL_CACHE_SIZE");
}

void print(std::string_view text) {
  std::fwrite(text.data(), 1, text.size(), stdout);
  if (!text.ends_with('\n')) std::fputc('\n', stdout);
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) throw_errno("write to", "stdout");
}

}  // namespace km
