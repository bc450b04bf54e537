#include "project/user_flags.hpp"

#include "base/error.hpp"
#include "base/hash.hpp"
#include "base/process.hpp"
#include "compilers/command.hpp"
#include "project/flag_paths.hpp"

namespace km {
namespace {

enum Reach : unsigned { kToC = 1, kToCxx = 2, kToNvccFirst = 4, kToNvcc = 8, kToLinker = 16 };

struct FlagVariable {
  const char* name;
  unsigned reach;
};

// In the order in which their flags follow each other.
constexpr FlagVariable kFlagVariables[] = {{"NVCC_PREPEND_FLAGS", kToNvccFirst},
                                           {"CPPFLAGS", kToC | kToCxx | kToNvcc},
                                           {"CFLAGS", kToC},
                                           {"CXXFLAGS", kToCxx},
                                           {"CUDAFLAGS", kToNvcc},
                                           {"NVCCFLAGS", kToNvcc},
                                           {"NVCC_FLAGS", kToNvcc},
                                           {"NVCC_APPEND_FLAGS", kToNvcc},
                                           {"LDFLAGS", kToLinker},
                                           {"LDLIBS", kToLinker}};

// Other builders heed these. Many shells have them set, so they are told of and not refused.
struct ToolVariable {
  const char* name;
  bool for_cuda;
  bool host_reads;
  const char* way;
};

constexpr const char* kHostWay = "`--toolchain host` takes this machine's compilers";
constexpr const char* kIncludeWay = "put -I flags in CPPFLAGS";
constexpr ToolVariable kToolVariables[] = {
    {"CC", false, true, kHostWay},
    {"CXX", false, true, kHostWay},
    {"CUDACXX", true, true, kHostWay},
    {"CUDAHOSTCXX", true, false, "nvcc takes the compiler of the C++ files"},
    {"NVCC_CCBIN", true, false, "nvcc takes the compiler of the C++ files"},
    {"CUDAARCHS", true, false, "pass --archs, or set TORCH_CUDA_ARCH_LIST"},
    {"CPATH", false, true, kIncludeWay},
    {"C_INCLUDE_PATH", false, true, kIncludeWay},
    {"CPLUS_INCLUDE_PATH", false, true, kIncludeWay}};

Strings words_reaching(unsigned reach) {
  Strings all;
  for (const auto& [name, own] : kFlagVariables) {
    if ((own & reach) == 0) continue;
    bool open = false;
    append(all, quoted_words(get_env(name), &open));
    if (open)
      throw InputError(fmt::format("{} has a quote that is not closed", name),
                       "close it, or unset the variable");
  }
  return all;
}

}  // namespace

Strings UserFlags::words() const {
  Strings all = nvcc_before;
  for (const Strings* more : {&nvcc, &c, &cxx, &link}) append(all, *more);
  if (debug) all.emplace_back("--debug");
  return all;
}

UserFlags read_user_flags(const Project& project, bool debug) {
  return {debug,
          rooted_flags(words_reaching(kToC), project, FlagsFor::gcc),
          rooted_flags(words_reaching(kToCxx), project, FlagsFor::gcc),
          rooted_flags(words_reaching(kToNvccFirst), project, FlagsFor::nvcc),
          rooted_flags(words_reaching(kToNvcc), project, FlagsFor::nvcc),
          rooted_flags(words_reaching(kToLinker), project, FlagsFor::linker)};
}

std::string user_flags_digest(bool cuda, bool debug) {
  const auto text = [](unsigned reach) { return join(words_reaching(reach), " "); };
  Strings parts{text(kToNvccFirst), text(kToNvcc)};
  if (debug || !text(kToC | kToCxx | kToLinker).empty()) {
    append(parts, {text(kToC), text(kToCxx), text(kToLinker), debug ? "debug" : ""});
  } else if (!cuda) {
    return {};
  }
  return sha256_parts(parts);
}

Strings describe_flag_variables(const FlagReaders& readers) {
  const unsigned reached = (readers.c ? kToC : 0U) | (readers.cxx ? kToCxx : 0U) |
                           (readers.cuda ? kToNvccFirst | kToNvcc : 0U) | kToLinker;
  Strings used;
  Strings notes;
  if (reached == kToLinker) return notes;
  for (const auto& [name, reach] : kFlagVariables) {
    if (trim(get_env(name)).empty()) continue;
    if ((reach & reached) != 0) {
      used.emplace_back(name);
    } else {
      notes.push_back(fmt::format("{} is not used: no {} file is compiled", name,
                                  reach == kToC     ? "C"
                                  : reach == kToCxx ? "C++"
                                                    : "CUDA"));
    }
  }
  if (!used.empty()) notes.insert(notes.begin(), "flags from " + join(used, ", "));
  for (const auto& [name, for_cuda, host_reads, way] : kToolVariables) {
    if (!get_env(name).empty() && (readers.cuda || !for_cuda) && !(readers.host && host_reads))
      notes.push_back(fmt::format("{} is not used: {}", name, way));
  }
  return notes;
}

}  // namespace km
