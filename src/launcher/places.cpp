#include "launcher/places.hpp"

#include "base/error.hpp"
#include "base/process.hpp"
#include "compile/stand_in.hpp"

namespace km {
namespace {

constexpr const char* kTorchMount = "_lib_torch";

// pip builds in folders like /tmp/pip-install-x7a_k2mq/name_<32 digits>, and then deletes them.
std::string without_pips_random_names(const std::string& path) {
  constexpr size_t kRandom = 8;
  constexpr size_t kDigits = 32;
  const std::string start = (temporary_folder() / "pip-").native();
  if (!path.starts_with(start)) return path;
  const size_t first_end = std::min(path.find('/', start.size()), path.size());
  if (first_end <= start.size() + kRandom || path[first_end - kRandom - 1] != '-') return path;
  std::string rest = path.substr(first_end);
  const size_t second_end = std::min(rest.find('/', 1), rest.size());
  if (second_end > kDigits + 1 && rest[second_end - kDigits - 1] == '_' &&
      is_hex(rest.substr(second_end - kDigits, kDigits)))
    rest.erase(second_end - kDigits - 1, kDigits + 1);
  return path.substr(0, first_end - kRandom - 1) + rest;
}

class Placer {
 public:
  explicit Placer(const Invocation& invocation)
      : places_{invocation}, maps_(with_effect(invocation.flags, kMapsPaths)) {}

  Places place() {
    Invocation& invocation = places_.invocation;
    invocation.source = file(invocation.source);
    for (const Flag& flag : with_effect(invocation.flags, kSearches | kSearchesMore)) {
      if (places_.torch_headers.empty() && is_file(flag.value + "/c10/macros/Macros.h"))
        places_.torch_headers = add(spelling_of_folder(flag), kTorchMount);
    }
    for (Flag& flag : invocation.flags) {
      if (flag.forwarded) continue;
      if (flag.has(kSearches | kSearchesMore)) set_value(flag, folder(spelling_of_folder(flag)));
      if (flag.has(kForcesHeader) && is_file(flag.value)) force_header(flag);
    }
    places_.real.mounts.push_back({kWorkingMount, fs::current_path()});
    places_.shown.working_folder = shown(working_folder());
    // They have done their work, and would keep other checkouts from finding the result.
    std::erase_if(invocation.flags,
                  [&](const Flag& flag) { return contains(applied_, flag.words[0]); });
    return places_;
  }

 private:
  // As GCC finds it.
  static std::string working_folder() {
    const std::string named = get_env("PWD");
    std::error_code missing;
    return named.starts_with('/') && fs::equivalent(named, ".", missing)
               ? named
               : fs::current_path().native();
  }

  static std::string spelling_of_folder(const Flag& flag) {
    std::string dir = flag.value;
    if (dir.empty() || dir == "-" || has_any(dir, {",", "//"}) ||
        starts_with_any(dir, {"=", "$SYSROOT"}))
      throw Error(fmt::format("it has `{}`", join(flag.words, " ")));
    while (dir.size() > 1 && dir.ends_with('/')) dir.pop_back();
    // GCC takes the shorter name for a system header.
    const std::string real = canonical_folder(dir);
    return flag.name == "-isystem" && real.size() < dir.size() ? real : dir;
  }

  static void set_value(Flag& flag, const std::string& value) {
    flag.value = value;
    flag.words = {std::string(flag.name), value};
  }

  // GCC finds it in the working folder, and puts "./" before its name.
  void force_header(Flag& flag) {
    set_value(flag, file(flag.value.starts_with('/') ? flag.value : "./" + flag.value));
    const Mount mount = *places_.shown.mounts.mount_of(flag.value);
    places_.shown.mounts.mounts.push_back({"./" + mount.name, mount.dir});
  }

  std::string file(const fs::path& path) {
    return folder(path.parent_path()) + "/" + path.filename().native();
  }

  std::string folder(const std::string& dir) {
    for (const Mount& mount : places_.spelled.mounts) {
      if (mount.dir == dir || (mount.name == kTorchMount && dir.starts_with(mount.dir + "/")))
        return mount.name + dir.substr(mount.dir.size());
    }
    const char* kind = is_file(fs::path(dir) / "pyconfig.h") ? kLibraryMounts : "_src_";
    return add(dir, fmt::format("{}{}", kind, places_.real.mounts.size()));
  }

  std::string add(const std::string& dir, const std::string& name) {
    places_.real.mounts.push_back({name, fs::absolute(dir.empty() ? "." : dir)});
    places_.spelled.mounts.push_back({name, dir});
    places_.shown.mounts.mounts.push_back({name, shown(dir)});
    return name;
  }

  // The last map that fits wins.
  std::string shown(const std::string& dir) {
    std::string result = without_pips_random_names(dir);
    for (const Flag& map : maps_) {
      const size_t equals = map.value.rfind('=');
      const std::string from = map.value.substr(0, equals);
      const bool covers = dir.starts_with(from);
      const bool lies_within = dir.empty() ? !from.starts_with('/') : from.starts_with(dir + "/");
      if (!covers && !lies_within) continue;
      if (!covers || map.forwarded || map.name != "-ffile-prefix-map=")
        throw Error(fmt::format("`{}` renames only some of its paths", map.words[0]));
      result = map.value.substr(equals + 1) + dir.substr(from.size());
      applied_.push_back(map.words[0]);
      append_new(places_.shown.mapped_prefixes, {from});
    }
    if (dir == "/" || has_any(result, {"=", "\"", "\\", "\n"}))
      throw Error(fmt::format("GCC cannot be told of the folder {}", dir));
    return result;
  }

  Places places_;
  Flags maps_;
  Strings applied_;
};

}  // namespace

Places place(const Invocation& invocation) { return Placer(invocation).place(); }

std::string with_folders(std::string_view text, const PathMap& paths) {
  std::string result;
  for (size_t at = 0; at < text.size();) {
    // GCC's colour codes end so, and the letter is no part of the next word.
    if (constexpr std::string_view kCode = "\033[K"; text.substr(at).starts_with(kCode)) {
      result += kCode;
      at += kCode.size();
      continue;
    }
    // GCC puts "./" before a header that -include names.
    const size_t start = text.substr(at).starts_with("./_") ? at + 2 : at;
    size_t end = start;
    while (end < text.size() && is_word_char(text[end])) ++end;
    // A variable may have such a name too.
    const bool is_folder = (at == 0 || text[at - 1] != '/') && has("/:\n", text.substr(end, 1));
    const Mount* mount = is_folder ? paths.mount_of(text.substr(start, end - start)) : nullptr;
    end = std::max(end, at + 1);
    result += mount == nullptr ? text.substr(at, end - at) : mount->dir;
    at = mount != nullptr && mount->dir.empty() && text.substr(end, 1) == "/" ? end + 1 : end;
  }
  return result;
}

}  // namespace km
