#include "audit/symbols.hpp"

#include <fcntl.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cctype>
#include <csignal>
#include <unordered_map>

#include "base/embedded.hpp"
#include "objects/elf.hpp"
#include "objects/pe.hpp"

namespace km {
namespace {

constexpr size_t kLongestShown = 600;

using SinceTable = std::unordered_map<std::string_view, Version>;

// A line that is a version applies to the names on the lines after it.
SinceTable read_since_table(std::string_view file) {
  SinceTable table;
  Version since;
  for (std::string_view line : lines(embedded(file))) {
    if (line.starts_with('#')) continue;
    since = Version::parse(line).value_or(since);
    while (!line.empty()) {
      const size_t end = std::min(line.find(' '), line.size());
      table[line.substr(0, end)] = since;
      line.remove_prefix(std::min(end + 1, line.size()));
    }
  }
  return table;
}

std::optional<Version> find_in(const SinceTable& table, std::string_view name) {
  const auto found = table.find(name);
  return found == table.end() ? std::nullopt : std::optional(found->second);
}

// What follows `_Z` and the marks of a vtable, a guard, a thunk or a member's qualifiers.
std::string_view outermost_name(std::string_view name) {
  if (!name.starts_with("_Z")) return {};
  name.remove_prefix(2);
  if (starts_with_any(name, {"Th", "Tv"})) {
    name.remove_prefix(std::min(name.find('N'), name.size()));
  } else if (starts_with_any(name, {"T", "GV"})) {
    name.remove_prefix(std::min<size_t>(2, name.size()));
  }
  return name.substr(std::min(name.find_first_not_of("ZNKRO"), name.size()));
}

// Moves past "3c10" and the like. False if there is none.
bool skip_identifier(std::string_view name, size_t& at) {
  const size_t digits = std::min(name.find_first_not_of("0123456789", at), name.size()) - at;
  at += digits + std::min<uint64_t>(parse_number(name.substr(at, digits)).value_or(0), name.size());
  return digits > 0;
}

// A name of a few hundred bytes can stand for terabytes of text, and the demangler has no limit of
// its own. So it runs in a process that a timer ends. Returns the names that it finished.
Strings demangle_aside(const Strings& names) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return {};
  const Fd reader(ends[0]);
  const pid_t child = fork();
  if (child == 0) {
    const itimerval limit{.it_value = {.tv_usec = 200'000}};
    std::signal(SIGPROF, SIG_DFL);
    setitimer(ITIMER_PROF, &limit, nullptr);
    for (const std::string& name : names) {
      const std::string text = demangle(name).substr(0, kLongestShown + 1);
      if (write(ends[1], text.c_str(), text.size() + 1) < 0) break;
    }
    _exit(0);
  }
  close(ends[1]);
  std::string output;
  std::array<char, 4096> buffer{};
  for (ssize_t count = 0; (count = read(reader.get(), buffer.data(), buffer.size())) > 0;)
    output.append(buffer.data(), count);
  if (child > 0) waitpid(child, nullptr, 0);
  return split(output.substr(0, output.rfind('\0') + 1), {"\0", 1});
}

}  // namespace

bool is_python_symbol(std::string_view name) { return starts_with_any(name, {"Py", "_Py", "PY_"}); }

std::optional<Version> python_abi_since(std::string_view name) {
  static const SinceTable table = read_since_table("audit/python-abi.txt");
  return find_in(table, name);
}

bool is_torch_shim(std::string_view name) {
  return starts_with_any(name, {"aoti_torch_", "torch_"});
}

std::optional<Version> torch_shim_since(std::string_view name) {
  static const SinceTable table = read_since_table("audit/torch-shims.txt");
  return find_in(table, name);
}

bool is_torch_cxx(std::string_view name) {
  if (name.starts_with('?'))
    return starts_with_any(msvc_name(name), {"at::", "c10::", "c10d::", "torch::", "caffe2::"});
  return starts_with_any(outermost_name(name), {"2at", "3c10", "4c10d", "5torch", "6caffe2"});
}

bool is_standard_cxx(std::string_view name) {
  const std::string_view inner = outermost_name(name);
  // Also operator new and delete, and the type_info of built-in types.
  return starts_with_any(inner, {"S", "9__gnu_cxx", "10__cxxabiv1", "nw", "na", "dl", "da"}) ||
         (name.starts_with("_ZTI") && name.size() <= 8);
}

StringAbi string_abi_of(std::string_view name) {
  if (!name.starts_with("_Z")) return StringAbi::unknown;
  if (has_any(name, {"7__cxx11", "B5cxx11"})) return StringAbi::cxx11;
  for (size_t at = 0; at < name.size();) {
    if (skip_identifier(name, at)) continue;
    if (name.substr(at).starts_with("Ss")) return StringAbi::cxx98;
    if (name[at] == 'S' && parse_number(name.substr(at + 1, 1))) {
      at = std::min(name.find('_', at), name.size());  // a substitution, not a length
    } else {
      ++at;
    }
  }
  return StringAbi::unknown;
}

std::string_view overload_prefix(std::string_view name) {
  if (name.starts_with('?')) return has(name, "@@") ? name.substr(0, name.find("@@") + 2) : "";
  size_t at = name.size() - outermost_name(name).size();
  const size_t start = at;
  while (at < name.size() && skip_identifier(name, at)) continue;
  if (at == start || at >= name.size()) return {};
  // Past `C1` of a constructor, or the two letters of an operator.
  return name.substr(0, has("EIB", name.substr(at, 1)) ? at : at + 2);
}

std::string_view start_before_cxx11(std::string_view name) {
  const size_t at = std::min(name.find("St7__cxx11"), name.find("B5cxx11"));
  if (at == std::string_view::npos) return {};
  return name.substr(0, name.substr(0, at).ends_with('N') ? at - 1 : at);
}

// Mangled names refer back to their own parts by number, so they are compared as C++ spells them.
bool has_cxx98_twin(const std::string& name, Strings older) {
  older.insert(older.begin(), name);
  Strings spelled = demangle_aside(older);
  for (std::string& text : spelled) {
    for (const char* mark : {" ", "[abi:cxx11]", "__cxx11::"}) text = replace_all(text, mark, "");
    text = replace_all(text, "basic_string<char,std::char_traits<char>,std::allocator<char>>",
                       "string");
  }
  return !spelled.empty() && std::ranges::count(spelled, spelled[0]) > 1;
}

Strings spell(const Strings& names) {
  static std::atomic<bool> gave_up;
  const bool mangled =
      std::ranges::any_of(names, [](auto& name) { return name.starts_with("_Z"); });
  Strings spelled = mangled && !gave_up ? demangle_aside(names) : Strings{};
  if (mangled && spelled.size() < names.size()) gave_up = true;
  if (spelled.size() != names.size()) spelled = names;
  for (std::string& text : spelled) {
    if (const std::string name = msvc_name(text); !name.empty()) text = name + " (" + text + ")";
    if (text.size() > kLongestShown) text = text.substr(0, kLongestShown) + "...";
  }
  return spelled;
}

}  // namespace km
