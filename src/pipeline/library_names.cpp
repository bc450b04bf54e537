#include "pipeline/library_names.hpp"

#include <set>

#include "base/error.hpp"
#include "base/locks.hpp"
#include "base/process.hpp"
#include "formats/cuda_libraries.hpp"
#include "pipeline/link_libraries.hpp"
#include "project/layers.hpp"

namespace km {
namespace {

// A link of no objects, with all that steers the search. Empty if the real one seeks no library.
Strings trial_link(const Goal& goal) {
  if (goal.binary.spec == nullptr || goal.binary.spec->is_static) return {};
  Strings flags = goal.binary.link_flags();
  for (const std::string& name : link_libraries(goal).searched) flags.push_back("-l" + name);
  if (std::ranges::none_of(flags, [](const auto& flag) { return flag.starts_with("-l"); }))
    return {};
  const std::string driver = goal.toolchain.pinned() ? goal.cc() : goal.cxx();
  Strings argv{goal.paths().to_real(driver), "-shared", "-nostdlib", "-Wl,--verbose"};
  append(argv, with_root(flags));
  return argv;
}

// The goal's targets and CUDA's libraries, and those in the folders that the linker tried.
Strings libraries_at_hand(const Goal& goal, const fs::path& dir, std::string_view log) {
  Strings known;
  for (const BinarySpec& other : goal.cell.project->targets) {
    if (other.is_static || other.kind == BinaryKind::library) known.push_back(other.name);
  }
  for (const CudaLibrary& library : cuda_libraries()) known.push_back(library.name);
  for (const SdkLibrary& library : goal.toolchain.framework.libraries)
    known.push_back(library.soname.substr(3, library.soname.find('.') - 3));
  constexpr std::string_view kTried = "attempt to open ";
  std::set<fs::path> folders;
  for (const std::string_view line : lines(log)) {
    if (line.starts_with(kTried)) folders.insert((dir / line.substr(kTried.size())).parent_path());
  }
  for (const fs::path& folder : folders) {
    for (const std::string& file : folder_entries(folder)) {
      if (file.starts_with("lib") && (file.ends_with(".so") || file.ends_with(".a")))
        known.push_back(file.substr(3, file.rfind('.') - 3));
    }
  }
  return known;
}

std::string missing_library_hint(const Goal& goal, const std::string& name, const Strings& known) {
  if (name == "nvToolsExt")
    return "drop it, and include <nvtx3/nvToolsExt.h>, which needs no library";
  if (const std::string shared = name.substr(0, name.find("_static"));
      shared != name && is_cuda_library(shared))
    return fmt::format("the toolkit has no such archive: write \"{}\" in `libraries`", shared);
  if (contains(known, name))
    return fmt::format("move \"{}\" from `link-flags` to `libraries`", name);
  const std::string way = fmt::format(
      "name its folder with `-L` in `link-flags`{}",
      goal.toolchain.pinned() ? "; a pinned compiler searches none of this machine's" : "");
  const std::string typo = name.starts_with("lib") && contains(known, name.substr(3))
                               ? fmt::format("did you mean `{}`?", name.substr(3))
                               : typo_hint(name, known);
  return typo.empty() ? way : fmt::format("{} If not, {}", typo, way);
}

// It may come from the defaults, a `when` table, or a static library. Absent for one of LDFLAGS.
Value entry_naming(const Goal& goal, const std::string& name) {
  const Variant& build = goal.cell.variant;
  const Value defaults =
      goal.cell.project->pyproject.find("tool").find("kernmill").find("defaults");
  std::vector<const BinarySpec*> specs{goal.binary.spec};
  for (const CellBinary& other : goal.cell.binaries) {
    if (other.spec->is_static && contains(goal.binary.spec->link.targets, other.spec->name))
      specs.push_back(other.spec);
  }
  for (const BinarySpec* spec : specs) {
    if (spec->in_variant) continue;
    const Layers layers = Layers(defaults, build).under(Layers(spec->main().origin, build));
    for (const char* key : {"libraries", "link-flags"}) {
      for (const Value& item : layers.items(key)) {
        if (item.string() == name || item.string() == "-l" + name) return item;
      }
    }
  }
  return {};
}

}  // namespace

void check_library_names(const std::vector<Goal>& goals) {
  constexpr std::string_view kMissing = "cannot find -l";
  std::set<std::pair<fs::path, Strings>> tried;
  for (const Goal& goal : goals) {
    const Strings argv = trial_link(goal);
    if (argv.empty() || !tried.emplace(goal.cell.source_root(), argv).second) continue;
    const ScratchDir scratch(temporary_folder());
    // As in the real link, since `-Wl` would split the project's own path at a comma.
    fs::create_directory_symlink(goal.cell.source_root(),
                                 scratch.path() / with_root({"{root}"})[0]);
    const std::string log = run({argv, goal.toolchain.env, scratch.path()}).output;
    const size_t at = log.find(kMissing);
    if (at == std::string::npos) continue;
    std::string name(lines(std::string_view(log).substr(at + kMissing.size()))[0]);
    name.resize(std::min(name.find(": "), name.size()));
    const std::string fault = fmt::format("names the library {}, which does not exist", name);
    const std::string hint =
        missing_library_hint(goal, name, libraries_at_hand(goal, scratch.path(), log));
    if (const Value entry = entry_naming(goal, name)) entry.fail(fault, hint);
    throw InputError(fmt::format("a flag for the link of {} {}", goal.binary.spec->name, fault),
                     hint);
  }
}

}  // namespace km
