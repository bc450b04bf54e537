#include "pipeline/sanitizers.hpp"

#include "base/process.hpp"

namespace km {
namespace {

// Like "asan", in the order in which they must be loaded.
Strings sanitizer_runtimes(const Goal& goal) {
  Strings asked;
  for (const Unit& unit : goal.binary.units) {
    for (const Flag& flag : with_effect(goal.own_flags(unit), kSanitises)) {
      const std::string text = join(flag.words, " ");
      if (text.starts_with("-fsanitize=")) append_new(asked, split(text.substr(11), ","));
    }
  }
  Strings runtimes;
  if (std::erase(asked, "address") > 0) runtimes.emplace_back("asan");
  if (std::erase(asked, "thread") > 0) runtimes.emplace_back("tsan");
  if (std::erase(asked, "leak") > 0 && runtimes.empty()) runtimes.emplace_back("lsan");
  if (!asked.empty()) runtimes.emplace_back("ubsan");
  return runtimes;
}

}  // namespace

std::string admit_sanitizers(const Goal& goal, const Artifact& artifact, AuditOptions& options) {
  if (goal.toolchain.pinned() || (!goal.cell.debug() && goal.site_packages.empty())) return {};
  Strings files;
  for (const std::string& runtime : sanitizer_runtimes(goal)) {
    const std::string file = fmt::format("lib{}.so", runtime);
    files.push_back(output_of({goal.cc(), "-print-file-name=" + file}).value_or(file));
    for (const Binary& binary : artifact.binaries)
      append_new(options.provided[binary.path], {fmt::format("__{}_*", runtime), "__sanitizer_*"});
  }
  if (files.empty()) return {};
  // With the flag in LDFLAGS too, it is linked to the runtime.
  options.allow.emplace_back("undeclared-library");
  return "it has a sanitizer, so run Python with LD_PRELOAD=" + join(files, ":");
}

}  // namespace km
