#include "compile/compile_database.hpp"

#include "formats/document.hpp"
#include "formats/tool_output.hpp"

namespace km {
namespace {

// Of GCC's flags, those that change what a unit means. clang refuses many of the others.
Strings for_clang(const Strings& flags) {
  Strings kept;
  for (size_t i = 0; i < flags.size(); ++i) {
    const std::string& flag = flags[i];
    if (is_one_of(flag, {"-D", "-U", "-I", "-isystem", "-iquote", "-include"})) {
      if (++i < flags.size()) append(kept, {flag, flags[i]});
    } else if (starts_with_any(flag, {"-D", "-U", "-I", "-std=", "-march=", "-mavx", "-msse",
                                      "-mamx", "-mfma", "-mf16c", "-mbmi"})) {
      kept.push_back(flag);
    } else if (starts_with_any(flag, {"-isystem", "-iquote"})) {
      const size_t length = flag.starts_with("-isystem") ? 8 : 7;
      append(kept, {flag.substr(0, length), flag.substr(length)});
    } else if (flag.starts_with("--std=")) {
      kept.push_back(flag.substr(1));
    }
  }
  return kept;
}

class Database {
 public:
  explicit Database(fs::path dir) : dir_(std::move(dir)), generated_(dir_ / ".generated") {}

  void add(const Target& target, const Unit& unit) {
    const Step step = new_step(target, "", unit.path);
    const bool c = unit.language == Language::c;
    const std::string driver = located(step, c ? target.cc() : target.cxx());
    Strings argv{driver, "-nostdlibinc"};
    const bool cuda = unit.language == Language::cuda;
    const CompileCommand command = cuda ? nvcc_command(target, unit) : host_command(target, unit);
    for (const std::string& flag : for_clang(command.with({}))) {
      argv.push_back(flag.starts_with("-I") ? "-I" + located(step, flag.substr(2))
                                            : located(step, flag));
    }
    if (cuda) append(argv, cuda_flags(target, unit, step));
    append(argv, system_folders(driver, c, step.env));
    const std::string source = located(step, source_path(unit));
    append(argv, {"-c", source});
    entries_.push(Value::table()
                      .set("directory", target.cell.project->root.string())
                      .set("file", source)
                      .set("arguments", argv));
  }

  void add_generated_headers(const Target& target) const {
    const Step step = new_step(target, "", "");
    for (const Input& header : generated_headers(target))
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
    return step.mount_of(word) == nullptr ? word : step.real_path(word);
  }

  Strings cuda_flags(const Target& target, const Unit& unit, const Step& step) const {
    const fs::path include = located(step, target.cuda_path(target.toolchain.cuda->include));
    Strings flags{"-xcuda",
                  "--cuda-host-only",
                  "-nocudalib",
                  "--no-cuda-version-check",
                  "-Wno-unknown-cuda-version",
                  "--cuda-path=" + include.parent_path().string()};
    if (!unit.archs.empty()) flags.push_back("--cuda-gpu-arch=sm_" + unit.archs.back().code());
    for (const std::string& flag : toolkit_include_flags(target))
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

void write_compile_databases(const std::vector<Target>& targets) {
  std::map<fs::path, Database> databases;
  for (const Target& target : targets) {
    const fs::path dir = target.cell.project->root / "build";
    if (target.binary.units.empty()) continue;
    Database& database = databases.try_emplace(dir, dir).first->second;
    database.add_generated_headers(target);
    for (const Unit& unit : target.binary.units) database.add(target, unit);
  }
  for (const auto& [dir, database] : databases) database.write();
}

}  // namespace km
