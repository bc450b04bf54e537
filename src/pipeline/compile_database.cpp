#include "pipeline/compile_database.hpp"

#include "compilers/tool_output.hpp"
#include "formats/document.hpp"

namespace km {
namespace {

// Of GCC's flags, those that change what a unit means. clang refuses many of the others.
Strings for_clang(const Flags& flags) {
  Strings kept;
  for (const Flag& flag : flags) {
    const std::string name(flag.name);
    if (flag.forwarded) continue;
    if (flag.has(kDefines | kSearches)) kept.push_back(name + flag.value);
    if (flag.has(kSearchesMore) || name == "-include") append(kept, {name, flag.value});
    if (flag.has(kNamesStandard)) kept.push_back("-std=" + flag.value);
    if (name == "-march=" || !wide_cpu_flag({flag}, "x86_64").empty()) append(kept, flag.words);
  }
  return kept;
}

class Database {
 public:
  explicit Database(fs::path dir) : dir_(std::move(dir)), generated_(dir_ / ".generated") {}

  void add(const Goal& goal, const Unit& unit) {
    const Step step = new_step(goal, "", unit.path);
    const bool c = unit.language == Language::c;
    const std::string driver = located(step, c ? goal.cc() : goal.cxx());
    Strings argv{driver, "-nostdlibinc"};
    const bool cuda = unit.language == Language::cuda;
    const Invocation command = goal.command(unit);
    for (const std::string& flag : for_clang(command.flags)) {
      argv.push_back(flag.starts_with("-I") ? "-I" + located(step, flag.substr(2))
                                            : located(step, flag));
    }
    if (cuda) append(argv, cuda_flags(goal, unit, step));
    append(argv, system_folders(driver, c, step.env));
    const std::string source = step.paths.to_shown(command.source);
    // Generated files lie beside it only in the view.
    if (!goal.cell.view.empty())
      argv.push_back("-iquote" + (goal.cell.view / unit.path).parent_path().string());
    append(argv, {"-c", source});
    entries_.push(Value::table()
                      .set("directory", goal.cell.project->root.string())
                      .set("file", source)
                      .set("arguments", argv));
  }

  void add_generated_headers(const Goal& goal) const {
    const Step step = new_step(goal, "", "");
    for (const Input& header : generated_headers(goal))
      update(located(step, header.name), header.text);
  }

  void write() const { update(dir_ / "compile_commands.json", to_json(entries_)); }

 private:
  // An editor reads every unit again when one of these changes.
  static void update(const fs::path& path, const std::string& text) {
    if (try_read_file(path) != text) write_file(path, text);
  }

  std::string located(const Step& step, const std::string& word) const {
    constexpr std::string_view kGenerated = "_generated";
    if (word.starts_with(kGenerated)) return generated_.string() + word.substr(kGenerated.size());
    return step.paths.mount_of(word) == nullptr ? word : step.paths.to_real(word);
  }

  Strings cuda_flags(const Goal& goal, const Unit& unit, const Step& step) const {
    const fs::path include = located(step, goal.cuda_path(goal.toolchain.cuda->include));
    Strings flags{"-xcuda",
                  "--cuda-host-only",
                  "-nocudalib",
                  "--no-cuda-version-check",
                  "-Wno-unknown-cuda-version",
                  "--cuda-path=" + include.parent_path().string()};
    if (!unit.archs.empty()) flags.push_back("--cuda-gpu-arch=sm_" + unit.archs.back().code());
    for (const std::string& flag : toolkit_include_flags(goal))
      flags.push_back(located(step, flag));
    return flags;
  }

  // GCC's C and C++ libraries. Its intrinsics are left out, since clang must use its own.
  const Strings& system_folders(const std::string& driver, bool c, const Environment& env) {
    const auto [entry, fresh] = folders_.try_emplace(driver);
    if (!fresh) return entry->second;
    Exit exit =
        run({.argv = {driver, "-E", "-Wp,-v", c ? "-xc" : "-xc++", "/dev/null"}, .env = env});
    for (const std::string& folder : take_search_list(exit.output).value_or(Strings{})) {
      const fs::path path = fs::weakly_canonical(folder);
      if (!is_dir(path) || is_file(path / "stddef.h") || path.filename() == "include-fixed")
        continue;
      append(entry->second, {has(path.native(), "/c++") ? "-isystem" : "-idirafter", path});
    }
    return entry->second;
  }

  fs::path dir_;
  fs::path generated_;
  Value entries_ = Value::list();
  std::map<std::string, Strings> folders_;
};

}  // namespace

void write_compile_databases(const std::vector<Goal>& goals) {
  std::map<fs::path, Database> databases;
  for (const Goal& goal : goals) {
    const fs::path dir = goal.cell.project->root / "build";
    if (goal.binary.units.empty()) continue;
    Database& database = databases.try_emplace(dir, dir).first->second;
    database.add_generated_headers(goal);
    for (const Unit& unit : goal.binary.units) database.add(goal, unit);
  }
  for (const auto& [dir, database] : databases) database.write();
}

}  // namespace km
