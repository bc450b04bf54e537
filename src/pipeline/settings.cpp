#include "pipeline/settings.hpp"

#include <cstdio>

#include "base/error.hpp"
#include "base/machine.hpp"
#include "base/process.hpp"
#include "toolchain/host.hpp"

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

// Torch's builders also take words for the default list, and for this machine's GPUs.
Archs parse_arch_list(const Strings& words, const char* refusal, const char* hint) {
  if (words.size() == 1 && is_one_of(lower(words[0]), {"all", "common"})) return {};
  Archs archs;
  for (const std::string& word : words) {
    const bool native = is_one_of(lower(word), {"native", "auto"});
    const auto some = native ? local_gpu_archs() : parse_archs(word);
    if (!some) throw InputError(replace_all(refusal, "{}", word), hint);
    if (some->empty()) {
      throw InputError(
          fmt::format("the arch \"{}\" is that of this machine's GPU, and there is none", word),
          hint);
    }
    append_new(archs, *some);
  }
  return archs;
}

}  // namespace

Strings split_values(const Strings& values) {
  Strings words;
  append_new(words, split(join(values, ","), ",; "));
  return words;
}

Axes parse_axes(const MatrixOptions& options) {
  return {parse_each(options.torch, "--torch", "2.12,2.13", Version::parse),
          parse_each(options.cuda, "--cuda", "12.9,13.0", parse_cuda_version),
          choices(options.backends, "--backends", known_backends()),
          choices(options.cpus, "--cpu", known_cpus()),
          parse_arch_list(split_values(options.archs), "--archs cannot be \"{}\"",
                          "write it like `--archs 8.0,9.0a`"),
          parse_each(options.python, "--python", "3.11,3.14t", PythonVersion::parse),
          choices(options.cxx_abis, "--cxx-abi", known_cxx_abis())};
}

Archs archs_from_environment() {
  return parse_arch_list(split(get_env("TORCH_CUDA_ARCH_LIST"), ",; \t\r\n"),
                         "TORCH_CUDA_ARCH_LIST has \"{}\", which is not a CUDA arch",
                         R"(write it like "8.0;9.0a;12.0+PTX", unset it, or pass --archs)");
}

uint64_t size_setting(const std::string& text, std::string_view name) {
  const auto size = parse_size(text);
  if (!size)
    throw InputError(fmt::format("{} cannot be \"{}\"", name, text), "write it like 500M or 20G");
  return *size;
}

unsigned job_count(unsigned given, const char* variable) {
  const std::string text = get_env(variable);
  if (given > 0 || text.empty()) return given > 0 ? given : available_cpus();
  const uint64_t jobs = parse_number(trim(text)).value_or(0);
  if (jobs == 0) {
    throw InputError(fmt::format("{} cannot be \"{}\"", variable, text),
                     "set a number above 0, or unset it");
  }
  return std::min<uint64_t>(jobs, 4096);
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

bool selects_cells(const MatrixOptions& matrix) {
  for (const Strings* axis :
       {&matrix.torch, &matrix.cuda, &matrix.backends, &matrix.cpus, &matrix.python,
        &matrix.cxx_abis, &matrix.archs, &matrix.variants, &matrix.targets}) {
    if (!split_values(*axis).empty()) return true;
  }
  return matrix.local || matrix.toolchain == "host";
}

}  // namespace km
