#include "compile/header_reads.hpp"

#include <mutex>
#include <set>

#include "formats/includes.hpp"
#include "formats/tool_output.hpp"

namespace km {
namespace {

constexpr const char* kDepfile = "headers.d";

std::string assembler_reads(std::string_view text, const std::string& file) {
  if (!has_any(text, {".incbin", ".include \\\""})) return {};
  return file + " has the assembler read a file, so it is compiled every time";
}

// A sealed file cannot gain neighbours, so only its tests for other headers matter.
const Includes& sealed_tests(const std::string& path) {
  static std::mutex mutex;
  static std::map<std::string, Includes> known;
  const std::lock_guard lock(mutex);
  const auto [entry, fresh] = known.try_emplace(path);
  if (fresh) entry->second = scan_includes(try_read_file(path).value_or(""), true);
  return entry->second;
}

void add_open_file(const Step& step, const std::string& file, bool assembles, Reads& reads) {
  const std::string text = try_read_file(step.real_path(file)).value_or("");
  const Includes found = scan_includes(text);
  append(reads.names, found.angled);
  append(reads.names, found.quoted);
  // A quoted name is first looked for beside the file that asks.
  const fs::path dir = fs::path(file).parent_path();
  for (const std::string& name : found.quoted) reads.files.push_back(dir / name);
  if (found.computed) append_new(reads.dirs, {dir});

  // A library's wrapper macro is computed by nature; its uses are found by name.
  const bool in_project = step.mount_of(file) == step.mounts.data();
  if (in_project && found.computed_test) {
    reads.untracked = file + " tests for a header that a macro names, so it is read every time";
  }
  if (in_project && has(text, "__TIMESTAMP__")) {
    reads.untracked = file + " uses __TIMESTAMP__, so it is read every time";
  }
  if (assembles && reads.untracked.empty()) reads.untracked = assembler_reads(text, file);
}

std::string inputs_read_by_assembler(const Step& step, const fs::path& dir) {
  for (const Input& input : step.inputs) {
    std::string why = assembler_reads(MappedFile(dir / input.name).bytes(), step.unit);
    if (!why.empty()) return why;
  }
  return {};
}

Reads header_reads(const Step& step, const fs::path& dir, Exit& exit) {
  const auto searched = take_search_list(exit.output);
  // It has listed nothing, and its source is not in its key.
  if (!exit.ok()) return {.untracked = contains(step.argv, "-E") ? "it failed" : ""};
  const Strings files = parse_depfile(try_read_file(dir / kDepfile).value_or(""));
  if (!searched || files.empty()) return {.untracked = "the compiler did not list its headers"};
  const bool assembles = contains(step.argv, "-c");
  Reads reads{.files = files, .dirs = *searched};
  if (assembles) reads.untracked = inputs_read_by_assembler(step, dir);
  for (const std::string& file : files) {
    const Mount* mount = step.mount_of(file);
    const std::string real = step.real_path(file);
    if (!is_file(real.empty() ? dir / file : fs::path(real))) {
      reads.untracked = file + " was read, but cannot be found now";
    } else if (mount != nullptr && !mount->seal.empty()) {
      append(reads.names, sealed_tests(real).angled);
      append(reads.names, sealed_tests(real).quoted);
    } else if (!real.empty()) {
      add_open_file(step, file, assembles, reads);
    }
  }
  // Whatever macro named a header, its path ends in that name.
  for (const std::string& searched_dir : reads.dirs) {
    const std::string prefix = searched_dir.ends_with('/') ? searched_dir : searched_dir + "/";
    for (const std::string& file : files) {
      if (file.starts_with(prefix)) reads.names.push_back(file.substr(prefix.size()));
    }
  }
  for (const std::string& name : reads.names) {
    if (name.starts_with('/')) reads.files.push_back(name);
  }
  return reads;
}

}  // namespace

void track_headers(Step& step) {
  append(step.argv, {"-MD", "-MF", kDepfile, "-MT", "target", "-Wp,-v"});
  step.inspect = header_reads;
}

void track_assembler(Step& step) {
  step.inspect = [](const Step& self, const fs::path& dir, Exit&) {
    return Reads{.untracked = inputs_read_by_assembler(self, dir)};
  };
}

}  // namespace km
