#include "dropin/cell_launcher.hpp"

#include <unistd.h>

#include "base/error.hpp"
#include "base/hash.hpp"
#include "base/machine.hpp"
#include "compilers/command.hpp"
#include "dropin/arch_flags.hpp"
#include "dropin/cell_link.hpp"
#include "launcher/hooked_run.hpp"
#include "launcher/launch.hpp"
#include "preload/notes.hpp"
#include "project/flag_paths.hpp"

namespace km {
namespace {

// Set by data/dropin/kernmill_ahead.py.
constexpr const char* kRehearsalVariable = "KERNMILL_REHEARSAL";

bool is_nvcc(const Strings& argv) { return fs::path(argv[0]).filename() == "nvcc"; }
Flags flags_in(const Strings& argv) { return parse_flags({argv.begin() + 1, argv.end()}); }

Strings without_effects(const Strings& argv, uint64_t effects) {
  Strings kept{argv[0]};
  for (const Flag& flag : flags_in(argv)) {
    if (!flag.forwarded && !flag.has(effects)) append(kept, flag.words);
  }
  return kept;
}

// Notes the command with its object put aside, unless the cache could not keep that.
void note_for_later(const Strings& argv, const fs::path& folder) {
  const auto parsed = parse_command(argv, current_environment());
  const auto* command = std::get_if<CompileCommand>(&parsed);
  // The key of relocatable code holds the object's place.
  if (command == nullptr || !relocatable_flag(command->invocation.flags).empty()) return;
  Strings words = without_effects(argv, kNamesOutput | kListsHeaders);
  const std::string here = fs::current_path();
  const fs::path aside = folder / sha256_parts({here, sha256_parts(words)});
  make_dirs(aside);
  tell_ledger(Event::ahead, aside, command->invocation.source);
  append(words, {"-o", aside / fs::path(command->object).filename()});
  write_file(
      aside.native() + ".json",
      to_json(Value::table().set("cwd", here).set("argv", words).set("cuda", is_nvcc(argv))));
}

// Scripts name the machine's compilers in many ways, often by their usual paths.
void use_pinned_compilers(Strings& argv, const Orders& orders) {
  constexpr std::string_view kUsualToolkit = "/usr/local/cuda/";
  const std::string toolkit = fs::path(orders.nvcc).parent_path().parent_path() / "";
  for (std::string& word : argv) {
    const size_t at = word.find(kUsualToolkit);
    if (at != std::string::npos && !has(word.substr(0, at), "/") && !orders.nvcc.empty())
      word.replace(at, kUsualToolkit.size(), toolkit);
  }
  if (is_nvcc(argv)) {
    const Flags named = with_effect(flags_in(argv), kNamesHostCompiler);
    argv[0] = orders.nvcc;
    if (named.empty()) return;
    argv = without_effects(argv, kNamesHostCompiler);
    append(argv, {"-ccbin", has(named.back().value, "++") ? orders.cxx : orders.cc});
    return;
  }
  // One for another CPU, like arm-none-eabi-gcc, stays.
  const std::string name = fs::path(argv[0]).filename();
  if (starts_with_any(name, {"gcc", "g++", "cc", "c++", host_cpu()}))
    argv[0] = has(name, "++") ? orders.cxx : orders.cc;
}

bool is_input(const Flag& flag) {
  return flag.name.empty() && !flag.forwarded && is_file(flag.value);
}

// Empty for a probe: a script also compiles to learn what the compiler can do, and CMake to learn
// what it is. Sources that were fetched or generated lie outside the project, and count.
std::string real_source(const Flags& flags, const Orders& orders) {
  if (has_any(fs::current_path().native(), {"/CMakeScratch", "/CMakeTmp", "/CompilerId"}))
    return {};
  const fs::path scratch = fs::path(orders.project).parent_path() / "tmp";
  for (const Flag& flag : flags) {
    if (!is_input(flag)) continue;
    const fs::path file = fs::absolute(flag.value).lexically_normal();
    if (!lies_in(file, scratch)) return file.filename();
  }
  return {};
}

// With those of its response files.
Flags all_flags_in(const Strings& argv) {
  return parse_flags(with_response_files({argv.begin() + 1, argv.end()}, fs::current_path()));
}

void note_wide_flag(Strings& argv, const Orders& orders) {
  const std::string wide = wide_cpu_flag(all_flags_in(argv), host_cpu());
  if (wide.empty()) return;
  const Flags flags = flags_in(argv);
  if (const std::string source = real_source(flags, orders); !source.empty())
    return tell_ledger(Event::cpu, wide, source);
  const auto input = std::ranges::find_if(flags, is_input);
  if (input == flags.end()) return;
  // What looks like a probe may be generated code. If it is linked in, the record goes with it.
  tell_ledger(Event::cpu_of_probe, wide, fs::path(input->value).filename());
  if (is_nvcc(argv)) argv.emplace_back("-Xcompiler");
  argv.emplace_back("-frecord-gcc-switches");
}

// Most scripts name the standard of their day, which a later Torch's headers refuse.
void raise_standard(Strings& argv, const Orders& orders) {
  const Flags flags = all_flags_in(argv);
  if (std::ranges::none_of(with_effect(flags, kSearches | kSearchesMore),
                           [](const Flag& flag) { return has(flag.value, "torch/include"); }))
    return;
  for (const Flag& flag : with_effect(flags, kNamesStandard)) {
    const size_t at = flag.value.find("++");
    if (at == std::string::npos || flag.value.substr(at + 2) >= std::to_string(orders.standard))
      continue;
    const std::string raised = fmt::format("{}++{}", flag.value.substr(0, at), orders.standard);
    for (std::string& word : argv)
      word = word == flag.value ? raised : replace_all(word, "std=" + flag.value, "std=" + raised);
    tell_ledger(Event::standard, flag.value, raised);
  }
}

void hold_archs(Strings& argv, const Orders& orders) {
  if (const Flags all = all_flags_in(argv);
      with_effect(all, kNamesArchs).size() > with_effect(flags_in(argv), kNamesArchs).size()) {
    argv.resize(1);
    append(argv, words_of(all));
    argv = without_effects(argv, kListsFlags);
  }
  const Flags flags = flags_in(argv);
  bool makes_fatbin = is_link(flags);
  for (const Flag& flag : flags) {
    if (flag.forwarded) continue;
    const bool links_device =
        is_one_of(flag.name, {"-dlink", "--device-link", "-fatbin", "--fatbin"});
    const bool verbose = is_one_of(flag.name, {"-v", "--verbose"});
    if ((flag.has(kOtherWork) && !links_device && !verbose) ||
        (flag.has(kNamesArchs) && has(flag.value, "lto_")))
      return;
    makes_fatbin |= links_device || flag.has(kCompiles);
  }
  if (!makes_fatbin) return;
  const Archs named = own_archs(flags);
  argv.resize(1);
  append(argv, with_known_archs(flags, orders.known));
  const Archs own = own_archs(flags_in(argv));
  bool differs = own != named;
  if (own.empty() || orders.archs_named) {
    const Strings held = arch_flags(own, orders.archs);
    differs |= own_archs(parse_flags(held)) != own ||
               !std::ranges::all_of(orders.archs, [&](const Arch& gpu) {
                 return std::ranges::count(own, gpu.number, &Arch::number) > 0;
               });
    argv = without_effects(argv, kNamesArchs);
    append(argv, held);
  }
  if (!named.empty() && differs && !real_source(flags, orders).empty()) {
    tell_ledger(Event::archs, join(to_strings(named), " "),
                join(words_of(with_effect(flags_in(argv), kNamesArchs)), " "));
  }
}

}  // namespace

bool is_in_cell() { return !get_env(kOrdersVariable).empty(); }

int launch_in_cell(Strings argv) {
  const Orders orders = Orders::parse(read_file(get_env(kOrdersVariable)));
  // Or the compiler would come back here.
  unsetenv(kLauncherVariable);
  end_group_with_hooked_run();
  if (is_nvcc(argv) && orders.nvcc.empty())
    throw Error("this cell is built without CUDA", "pass `--backends cuda`");

  const Flags outputs = with_effect(flags_in(argv), kNamesOutput);
  if (const fs::path folder = get_env(kRehearsalVariable); !folder.empty() && !outputs.empty()) {
    note_for_later(argv, folder);
    // Or the real build could take an earlier one for this command's.
    if (is_file(outputs.back().value)) fs::remove(outputs.back().value);
    return 0;
  }

  if (orders.pinned()) use_pinned_compilers(argv, orders);
  if (is_nvcc(argv)) hold_archs(argv, orders);
  raise_standard(argv, orders);
  note_wide_flag(argv, orders);
  const Flags flags = flags_in(argv);
  if (is_link(flags)) return link_in_cell(argv, orders);
  if (orders.plain) {
    execvp(argv[0].c_str(), c_strings(argv).data());
    throw_errno("start", argv[0]);
  }
  for (const auto& [name, value] : orders.secrets) setenv(name.c_str(), value.c_str(), 1);
  return launch(argv);
}

}  // namespace km
