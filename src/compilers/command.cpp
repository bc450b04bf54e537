#include "compilers/command.hpp"

#include "base/error.hpp"

namespace km {
namespace {

constexpr int kDeepestResponseFile = 8;

// A compiler obeys these, and no key holds them.
constexpr const char* kSteeringVariables[] = {"GCC_EXEC_PREFIX",
                                              "COMPILER_PATH",
                                              "DEPENDENCIES_OUTPUT",
                                              "SUNPRO_DEPENDENCIES",
                                              "GCC_COMPARE_DEBUG",
                                              "GCC_EXTRA_DIAGNOSTIC_OUTPUT",
                                              "INCLUDES",
                                              "SYSTEM_INCLUDES",
                                              "CUDAFE_FLAGS",
                                              "PTXAS_FLAGS",
                                              "OCG_FLAGS",
                                              "NVVM_FLAGS",
                                              "LLVMC_FLAGS",
                                              "LLVMDIS_FLAGS",
                                              "NVASM_FLAGS",
                                              "NVDISASM_FLAGS",
                                              "NVLINK_FLAGS"};

std::string variable(const Environment& env, const std::string& name) {
  const auto found = env.find(name);
  return found == env.end() ? "" : found->second;
}

void require_plain_environment(const Environment& env) {
  for (const char* name : kSteeringVariables) {
    if (!variable(env, name).empty()) throw Error(fmt::format("{} is set", name));
  }
  for (const char* name : {"CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH"}) {
    // An empty entry means the current folder.
    const std::string list = ":" + variable(env, name);
    if (list != ":" && has(replace_all(list, ":/", "/"), ":"))
      throw Error(fmt::format("{} has a relative folder", name));
  }
}

Strings with_response_files(const Strings& words, int depth = 0) {
  if (depth > kDeepestResponseFile) throw Error("its response files name each other");
  Strings all;
  for (const Flag& flag : parse_flags(words)) {
    if (flag.forwarded) continue;
    if (!flag.has(kListsFlags)) {
      append(all, flag.words);
      continue;
    }
    for (const std::string& file : split(flag.value, flag.name == "@" ? "" : ",")) {
      const std::string text = read_file(file);
      if (flag.name != "@" && has_any(text, {"\\", "'"}))
        throw Error(file + " has quotes that nvcc reads otherwise than GCC");
      append(all, with_response_files(quoted_words(text), depth + 1));
    }
  }
  return all;
}

std::optional<Language> language_of(const fs::path& source) {
  const std::string suffix = source.extension();
  if (suffix == ".c") return Language::c;
  if (suffix == ".cu") return Language::cuda;
  if (is_one_of(suffix, {".cpp", ".cc", ".cxx", ".c++", ".C"})) return Language::cxx;
  return std::nullopt;
}

// The assembler does so to standard output, where a launcher prints nothing.
bool prints_listing(const Flag& flag) {
  return is_one_of(flag.name, {"-Wa,", "-Xassembler"}) &&
         std::ranges::any_of(split(flag.value, ","), [](const std::string& word) {
           return word.starts_with("-a") && !has(word, "=");
         });
}

// Throws an Error at the first thing that it does not understand.
class CommandReader {
 public:
  CommandReader(const std::string& compiler, bool is_nvcc) : is_nvcc_(is_nvcc) {
    command_.invocation.driver = {compiler};
  }

  CompileCommand read(const Strings& words) {
    const Flags flags = parse_flags(words);
    if (std::ranges::all_of(with_effect(flags, kCompiles), &Flag::forwarded))
      throw Error("it makes no object of a source");
    for (const Flag& flag : flags) {
      if (!flag.forwarded && take(flag)) continue;
      check(flag);
      command_.invocation.flags.push_back(flag);
    }
    Invocation& invocation = command_.invocation;
    if (invocation.source.empty()) throw Error("it names no C, C++ or CUDA source");
    if (has(invocation.source, "//")) throw Error("its source's path has `//`");
    invocation.language = as_cuda_ ? Language::cuda : language_of(invocation.source).value();
    if (is_nvcc_ != (invocation.language == Language::cuda))
      throw Error("its source is not in its compiler's own language");
    if (command_.object.empty()) command_.object = fs::path(invocation.source).stem() += ".o";
    if (std::error_code absent; fs::equivalent(command_.object, invocation.source, absent))
      throw Error("its object is its source");
    if (lists_headers_) command_.depfile = finished_depfile();
    if (!lists_headers_ && shapes_depfile_) throw Error("it has -MF or its kin without -MD");
    return command_;
  }

 private:
  // True for what becomes a member of the command, and so is no flag of its invocation.
  bool take(const Flag& flag) {
    const std::string_view name = flag.name;
    if (flag.has(kCompiles)) return !flag.has(kRelocates);
    if (flag.has(kNamesOutput)) command_.object = flag.value;
    if (flag.has(kNamesHostCompiler)) command_.host_compiler = flag.value;
    if (flag.has(kListsHeaders)) take_depfile_flag(name, flag.value);
    if (flag.has(kNamesOutput | kNamesHostCompiler | kListsHeaders)) return true;
    if (!name.empty() || flag.words[0].starts_with('-') || !language_of(flag.words[0]))
      return false;
    if (!command_.invocation.source.empty()) throw Error("it has several sources");
    command_.invocation.source = flag.words[0];
    return true;
  }

  void take_depfile_flag(std::string_view name, const std::string& value) {
    if (is_one_of(name, {"-MF", "--dependency-output"})) {
      depfile_.path = value;
    } else if (is_one_of(name, {"-MT", "--dependency-target-name", "-MQ"})) {
      // GCC puts those of -MQ last.
      (name == "-MQ" ? quoted_targets_ : depfile_.targets).push_back(value);
    } else if (is_one_of(name, {"-MP", "--generate-dependency-targets"})) {
      depfile_.phony = true;
    } else {
      lists_headers_ = true;
      depfile_.system_headers &= !has_any(name, {"-MMD", "nonsystem"});
      return;
    }
    shapes_depfile_ = true;
  }

  void check(const Flag& flag) {
    const std::string spelling = join(flag.words, " ");
    // GCC's long options are other names for any of its flags.
    const std::string& word = flag.words[0];
    const bool is_alias = !is_nvcc_ && !flag.forwarded && flag.name.empty() &&
                          word.starts_with("--") && !word.starts_with("--param");
    if (flag.has(kUntracked | kHoldsRawPaths) || (flag.has(kOtherWork) && !flag.forwarded) ||
        is_alias || word == "-" || prints_listing(flag))
      throw Error(fmt::format("it has `{}`", spelling));
    if (flag.has(kNamesLanguage)) {
      as_cuda_ = is_nvcc_ && flag.value == "cu";
      if (!as_cuda_) throw Error(fmt::format("it has `{}`", spelling));
    }
    // Only the folders that the driver is told of get a place in a step's own.
    const bool is_placed = !flag.forwarded && flag.has(kSearches | kSearchesMore | kForcesHeader);
    const bool names_path = flag.name.empty() ? has(flag.value, "/") || is_file(flag.value)
                                              : flag.has(kReadsPath) && !flag.has(kLibraryFolder) &&
                                                    !flag.value.starts_with('/');
    if ((names_path && !is_placed) || (flag.has(kMapsPaths) && !has(flag.value, "=")))
      throw Error(fmt::format("`{}` may name a file", spelling));
  }

  Depfile finished_depfile() {
    if (depfile_.path.empty()) depfile_.path = fs::path(command_.object).replace_extension(".d");
    for (const std::string& target : quoted_targets_)
      depfile_.targets.push_back(make_quoted(target));
    if (depfile_.targets.empty()) depfile_.targets = {make_quoted(command_.object)};
    return depfile_;
  }

  bool is_nvcc_;
  CompileCommand command_;
  Depfile depfile_;
  Strings quoted_targets_;
  bool as_cuda_ = false;
  bool lists_headers_ = false;
  bool shapes_depfile_ = false;
};

}  // namespace

std::variant<CompileCommand, Bypass> parse_command(const Strings& argv, const Environment& env) {
  const bool is_nvcc = fs::path(argv[0]).filename() == "nvcc";
  Strings words = is_nvcc ? split(variable(env, "NVCC_PREPEND_FLAGS"), " \t") : Strings();
  words.insert(words.end(), argv.begin() + 1, argv.end());
  if (is_nvcc) append(words, split(variable(env, "NVCC_APPEND_FLAGS"), " \t"));
  try {
    CompileCommand command = CommandReader(argv[0], is_nvcc).read(with_response_files(words));
    require_plain_environment(env);
    if (is_nvcc && command.host_compiler.empty())
      command.host_compiler = variable(env, "NVCC_CCBIN");
    if (is_nvcc && command.host_compiler.empty()) command.host_compiler = "gcc";
    return command;
  } catch (const Error& error) {
    return Bypass{error.what()};
  }
}

Strings quoted_words(std::string_view text, bool* open) {
  Strings words;
  bool within = false;
  char quote = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (quote == 0 && has(" \t\r\n\f\v", {&c, 1})) {
      within = false;
      continue;
    }
    if (!std::exchange(within, true)) words.emplace_back();
    if (c == '\\') {
      words.back() += text.substr(++i, 1);
    } else if (quote == 0 ? c == '"' || c == '\'' : c == quote) {
      quote = quote == 0 ? c : '\0';
    } else {
      words.back() += c;
    }
  }
  if (open != nullptr) *open = quote != 0;
  std::erase(words, "");
  return words;
}

std::string make_quoted(std::string_view path) {
  std::string quoted;
  for (const char c : path) {
    if (c == '$') quoted += '$';
    if (c == ' ' || c == '\t' || c == '#') quoted += '\\';
    quoted += c;
  }
  return quoted;
}

}  // namespace km
