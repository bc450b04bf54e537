#include "dropin/cell_link.hpp"

#include "base/error.hpp"
#include "base/locks.hpp"
#include "dropin/elf_marks.hpp"
#include "dropin/runtime_kit.hpp"
#include "pipeline/link_runtime.hpp"

namespace km {
namespace {

bool has_word(const Flags& flags, std::initializer_list<std::string_view> words) {
  return std::ranges::any_of(
      flags, [&](const Flag& flag) { return !flag.forwarded && is_one_of(flag.words[0], words); });
}

// In the spelling that gcc and nvcc share.
void pass_to_linker(Strings& argv, const Strings& words) {
  for (const std::string& word : words) append(argv, {"-Xlinker", word});
}

// Those of the stand-in Torch define nothing, so `--as-needed` would drop them, and `-z defs` would
// fail. The audit holds undefined symbols to the real library.
void keep_torch_libraries(Strings& argv, const Flags& flags) {
  Strings libraries;
  for (const Flag& flag : flags) {
    if (flag.has(kForwards)) continue;
    const std::string name =
        flag.has(kLibrary) ? "lib" + flag.value + ".so" : fs::path(flag.value).filename().native();
    if (is_one_of(name, {"libtorch.so", "libtorch_cpu.so", "libtorch_cuda.so", "libc10.so",
                         "libc10_cuda.so", "libtorch_python.so"}))
      append_new(libraries, {flag.has(kLibrary) ? "-l" + flag.value : flag.value});
  }
  if (libraries.empty()) return;
  pass_to_linker(argv, {"-zundefs", "--push-state", "--no-as-needed"});
  pass_to_linker(argv, libraries);
  pass_to_linker(argv, {"--pop-state"});
}

// Empty if there is none.
std::string runtime_problem(const fs::path& map) try {
  check_archive_members(parse_link_map(read_file(map)));
  return {};
} catch (const Error& error) {
  return error.what();
}

}  // namespace

bool is_link(const Flags& flags) {
  bool inputs = false;
  for (const Flag& flag : flags) {
    if (flag.forwarded) continue;
    const std::string& word = flag.words[0];
    const bool verbose = is_one_of(word, {"-v", "--verbose"});
    if (flag.has(kCompiles) || (flag.has(kOtherWork) && !verbose) ||
        is_one_of(word, {"-M", "-MM", "-r", "-lib", "--lib", "-cuda", "--cuda", "--preprocess"}) ||
        // CMake learns the compiler's own libraries from such a link.
        (verbose && !has_word(flags, {"-shared", "--shared"})))
      return false;
    inputs |= flag.has(kListsFlags | kLibrary) || (flag.name.empty() && is_file(word));
  }
  return inputs;
}

int link_in_cell(Strings argv, const Orders& orders) {
  const Flags flags = parse_flags({argv.begin() + 1, argv.end()});
  const bool shared = has_word(flags, {"-shared", "--shared"});
  const bool cxx =
      has_any(fs::path(argv[0]).filename().native(), {"++", "nvcc"}) || contains(argv, "-lstdc++");
  if (shared) drop_harmful_flags(argv);
  std::optional<ScratchDir> map;
  if (orders.pinned()) {
    argv.insert(argv.begin() + 1, "-L" + orders.runtime);
    pass_to_linker(argv, {fmt::format("--exclude-libs={}", kPrivateArchives)});
    // The toolkit has only stubs of the libraries that others need.
    if (!shared) pass_to_linker(argv, {"--allow-shlib-undefined"});
    if (shared) keep_torch_libraries(argv, flags);
    if (cxx && !has_word(flags, {"-static", "-static-libstdc++", "-nostdlib"})) {
      // Unused glue would import the strings of the older ABI. The script's own flags can undo it.
      argv.insert(argv.begin() + 1,
                  {"-Xlinker", "--gc-sections", (fs::path(orders.runtime) / kKitGlue).native()});
      argv.emplace_back("-lstdc++");
      if (!has_effect(argv, kWritesMap)) {
        const fs::path file = map.emplace(orders.runtime).path() / "link.map";
        pass_to_linker(argv, {"-Map=" + file.native(), "--cref", "--no-demangle"});
      }
    }
  }
  pass_to_linker(argv, {"-znoexecstack", "--build-id=sha1"});
  if (!has_word(flags, {"-static", "-static-pie"}))
    pass_to_linker(argv, {"-rpath=" + room_for_search_path()});

  const Exit exit = run({.argv = argv});
  std::fwrite(exit.output.data(), 1, exit.output.size(), stderr);
  const Flags outputs = with_effect(flags, kNamesOutput);
  const fs::path output = outputs.empty() ? "a.out" : outputs.back().value;
  if (exit.ok() && is_file(output)) {
    tell_ledger(Event::link, build_id_of(output),
                map ? runtime_problem(map->path() / "link.map") : "");
  }
  return exit.status;
}

}  // namespace km
