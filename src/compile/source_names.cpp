#include "compile/source_names.hpp"

#include "base/command_log.hpp"
#include "compile/stand_in.hpp"

namespace km {
namespace {

bool names_sources(const Compile& compile, uint64_t effects) {
  return !spelling_of(compile.command.flags, effects).empty();
}

// PTX is ASCII, and ptxas reads no escapes.
bool suits_ptx(std::string_view path) {
  return std::ranges::all_of(path,
                             [](char c) { return c >= ' ' && c <= '~' && c != '"' && c != '\\'; });
}

// As cicc writes them, though ptxas then keeps the escapes.
std::string with_octal_escapes(std::string_view path) {
  std::string escaped;
  for (const char c : path) {
    const auto byte = static_cast<unsigned char>(c);
    escaped += byte >= ' ' && byte <= '~' ? std::string(1, c) : fmt::format("\\{:03o}", byte);
  }
  return escaped;
}

enum class Naming { relative, real, as_nvcc };

std::string shown_in_ptx(std::string_view name, const PathMap& paths, Naming naming) {
  constexpr std::string_view kOwnFolder = "/proc/self/cwd/";
  if (name.starts_with(kOwnFolder)) name.remove_prefix(kOwnFolder.size());
  const Mount* mount = paths.mount_of(name);
  if (naming == Naming::as_nvcc && mount == nullptr && !name.starts_with('/'))
    return with_octal_escapes(paths.to_real(fmt::format("{}/{}", kWorkingMount, name)));
  const std::string path = paths.to_shown(name);
  if (mount != nullptr &&
      (naming == Naming::as_nvcc || (naming == Naming::real && suits_ptx(path))))
    return with_octal_escapes(path);
  if (mount == paths.mounts.data())
    name.remove_prefix(name.find(mount->name) + mount->name.size() + 1);
  return std::string(name);
}

void rename_files(const fs::path& from, const fs::path& to, const PathMap& paths, Naming naming) {
  const MappedFile ptx(from);
  AtomicFile renamed(to);
  std::string_view rest = ptx.bytes();
  for (size_t at = 0; (at = rest.find('"', rest.find("\t.file\t"))) != std::string_view::npos;) {
    const std::string_view name = rest.substr(at + 1, rest.find('"', at + 1) - at - 1);
    renamed.write(rest.substr(0, at + 1));
    renamed.write(shown_in_ptx(name, paths, naming));
    // Given no time and size, ptxas would note those of the file, if this machine has it.
    renamed.write("\", 1, 0");
    rest.remove_prefix(at + 2 + name.size());
  }
  renamed.write(rest);
  renamed.commit();
}

}  // namespace

Strings path_map_flags(std::string_view kind, const PathMap& paths) {
  Strings flags;
  for (const Mount& mount : paths.mounts) {
    flags.push_back(fmt::format("-f{}-prefix-map={}/={}{}", kind, mount.name, mount.dir,
                                mount.dir.empty() ? "" : "/"));
  }
  return flags;
}

Strings debug_path_flags(const Compile& compile) {
  if (!names_sources(compile, kDebugs)) return {};
  if (compile.stands_in) {
    Strings flags = path_map_flags("debug", compile.stands_in->mounts);
    flags.push_back("-fdebug-prefix-map=/proc/self/cwd=" + compile.stands_in->working_folder);
    return flags;
  }
  const PathMap& paths = compile.blank.paths;
  return path_map_flags("debug", compile.real_paths ? paths : PathMap{{{paths.mounts.at(0).name}}});
}

Output with_shown_paths(Graph& graph, const Compile& compile, Output ptx) {
  if (!names_sources(compile, kLineInfo | kDebugs)) return ptx;
  Step step = compile.new_step("paths", graph[ptx.step].detail);
  step.argv = {"paths", compile.program};
  PathMap paths = compile.stands_in ? compile.stands_in->mounts : step.paths;
  if (compile.stands_in) paths.mounts.push_back({kWorkingMount});
  for (Mount& mount : paths.mounts) {
    // nvcc's are always absolute.
    if (compile.stands_in && !mount.dir.starts_with('/'))
      mount.dir = compile.stands_in->working_folder + (mount.dir.empty() ? "" : "/" + mount.dir);
    if (compile.real_paths) append(step.argv, {mount.name, mount.dir, mount.origin});
  }
  step.trial = graph[ptx.step].trial;
  step.inputs = {{"named.ptx", ptx}};
  step.outputs = {"unit.ptx"};
  const Naming own = compile.real_paths ? Naming::real : Naming::relative;
  step.action = [paths, naming = compile.stands_in ? Naming::as_nvcc : own](const fs::path& dir) {
    rename_files(dir / "named.ptx", dir / "unit.ptx", paths, naming);
    return std::string();
  };
  return {add_step(graph, std::move(step))};
}

void give_real_paths(Step& nvcc, const Compile& compile) {
  if (!compile.real_paths || !names_sources(compile, kLineInfo | kDebugs)) return;
  PathMap paths = nvcc.paths;
  // nvcc pastes paths into shell commands, and its own folder without quotes.
  std::erase_if(paths.mounts, [&](const Mount& mount) {
    const bool is_sources = mount.name == nvcc.paths.mounts[0].name;
    return mount.dir.find_first_of(is_sources ? "$`\"\\\n,'" : "$`\"\\\n,' ") != std::string::npos;
  });
  nvcc.argv = with_real_words(std::move(nvcc.argv), paths);
}

}  // namespace km
