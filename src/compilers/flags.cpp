#include "compilers/flags.hpp"

#include <array>

namespace km {
namespace {

using Form = FlagRule::Form;

struct Row {
  std::string_view names;
  Form form;
  uint64_t effects;
};

// Of two rules with the same name, the earlier is tried first.
constexpr Row kTable[] = {
    {"-Xcompiler --compiler-options -Xlinker --linker-options -Xassembler -Xptxas --ptxas-options "
     "-Xcudafe -Xfatbin",
     Form::separate, kForwards},
    {"-Wl, -Wa,", Form::joined, kForwards},
    {"-Wp, -Xpreprocessor", Form::joined, kForwards | kShowsDefines},
    {"-Xcicc --cicc-options", Form::separate, kForwards | kSteersCicc},
    {"-Xnvlink --nvlink-options", Form::separate, kForwards | kForNvlink},

    {"-D -U", Form::joined, kDefines},
    {"-I", Form::joined, kSearches | kReadsPath},
    {"-isystem -iquote", Form::joined, kSearchesMore | kReadsPath},
    {"-include -imacros --pre-include", Form::joined, kForcesHeader | kReadsPath},
    {"-idirafter -isysroot --sysroot --include-directory --include-path --system-include",
     Form::joined, kReadsPath},
    {"-std --std", Form::separate, kNamesStandard},
    {"-x --x", Form::joined, kNamesLanguage | kShowsDefines},
    {"-fdirectives-only -P -d", Form::family, kShowsDefines},
    {"-ffile-prefix-map= -fdebug-prefix-map= -fmacro-prefix-map=", Form::joined, kMapsPaths},

    {"-c --compile", Form::bare, kCompiles},
    {"-o --output-file", Form::joined, kNamesOutput},
    {"-E -S -v --verbose -### -H -Q -fsyntax-only -ftime-report -fmem-report -ptx --ptx -cubin "
     "--cubin -fatbin --fatbin -dlink --device-link -dryrun --dryrun -optix-ir --optix-ir -objtemp",
     Form::bare, kOtherWork},
    {"-odir --output-directory -opt-info", Form::separate, kOtherWork},
    {"-MD -MMD -MP --generate-dependencies-with-compile --generate-dependency-targets "
     "--generate-nonsystem-dependencies-with-compile",
     Form::bare, kListsHeaders | kUntracked},
    {"-MF -MT -MQ --dependency-output --dependency-target-name", Form::joined,
     kListsHeaders | kUntracked},

    {"@ --options-file -optf", Form::joined, kListsFlags | kReadsPath | kUntracked},
    {"-specs --specs -fplugin --apply-controls", Form::separate, kReadsPath | kUntracked},
    {"-fprofile-use= -fauto-profile=", Form::joined, kReadsPath | kUntracked},
    {"-M --print-map", Form::bare, kUntracked | kWritesMap},
    {"-fprofile -fauto-profile -fbranch-probabilities -fplugin -fmodule -fpch -B -M", Form::family,
     kUntracked},
    {"-iprefix -iwithprefix -imultilib -finstrument-functions-exclude-file", Form::family,
     kUntracked},
    {"-ccbin --compiler-bindir", Form::separate, kUntracked | kNamesHostCompiler},
    {"-wrapper -ldir --libdevice-directory", Form::separate, kUntracked},
    {"-src-in-ptx --source-in-ptx", Form::bare, kUntracked},
    {"--keep -keep --coverage -ftest-coverage -fstack-usage -fsave-optimization-record", Form::bare,
     kUntracked | kLeavesFiles},
    {"-save-temps --save-temps -fdump- -fcallgraph-info -fopt-info -time --fdevice-time-trace",
     Form::family, kUntracked | kLeavesFiles},
    {"--keep-dir -keep-dir --time -aux-info", Form::separate, kUntracked | kLeavesFiles},

    {"-g -g1 -g2 --debug", Form::bare, kShowsCommand | kDebugs},
    {"-g3 -ggdb3", Form::bare, kShowsCommand | kDebugs | kShowsDefines},
    {"-ggdb -gdwarf", Form::family, kShowsCommand | kDebugs},
    {"-gsplit-dwarf", Form::bare, kShowsCommand | kUntracked | kLeavesFiles},
    {"-gbtf -gctf", Form::family, kShowsCommand | kHoldsRawPaths},
    {"-g", Form::family, kShowsCommand},
    {"-frecord", Form::family, kShowsCommand | kShowsDefines},
    {"-flto", Form::family, kShowsCommand | kHostLto | kHoldsRawPaths},
    {"-fsanitize", Form::family, kSanitises | kHoldsRawPaths},
    {"-march= -mcpu= -m", Form::family, kNamesCpu},

    {"-G --device-debug", Form::bare, kShowsCommand | kDebugs | kKeepsUnused | kHoldsRawPaths},
    {"--keep-device-functions -keep-device", Form::family, kKeepsUnused},
    {"-rdc --relocatable-device-code", Form::separate, kRelocates},
    {"-dc --device-c", Form::bare, kRelocates | kCompiles},
    {"-dlto --dlink-time-opt", Form::bare, kDeviceLto},
    {"-gencode --generate-code -arch --gpu-architecture -code --gpu-code", Form::separate,
     kNamesArchs},
    {"-t --threads", Form::numbered, kThreads},
    {"-lineinfo --generate-line-info", Form::bare, kLineInfo},
    {"-maxrregcount", Form::family, 0},
    {"-O", Form::family, kOptimises},
    {"--optimize --opt-level", Form::separate, kOptimises},

    {"-l --library", Form::joined, kLibrary},
    {"-L --library-path", Form::joined, kLibraryFolder | kReadsPath},
    {"-T --script --version-script -version-script --export-dynamic-symbol-list "
     "--retain-symbols-file -retain-symbols-file -rpath-link --rpath-link",
     Form::joined, kReadsPath},
    {"--dynamic-list -dynamic-list", Form::joined, kReadsPath | kBindsSymbols},
    {"-Bsymbolic --Bsymbolic -Bno-symbolic --Bno-symbolic", Form::family, kBindsSymbols},
    {"-Map --Map", Form::joined, kWritesPath | kWritesMap},
    {"--dependency-file", Form::joined, kWritesPath},
    {"-static --static -static-pie -static-libstdc++ -static-libgcc", Form::bare, kLinksStatically},
    {"-Bstatic --Bstatic", Form::bare, kTakesArchives},
    {"--no-undefined -no-undefined -zdefs", Form::bare, kForbidsUndefined},
    {"-ffast-math --fast-math -funsafe-math-optimizations -mdaz-ftz -mpc32 -mpc64 -mpc80",
     Form::bare, kChangesFloats},
    // Their values are names, even where the project has such a file.
    {"-soname --soname -h -u -e -z -F -f --exclude-libs", Form::separate, 0},
};

bool fits(const FlagRule& rule, std::string_view word) {
  if (!word.starts_with(rule.name)) return false;
  const std::string_view rest = word.substr(rule.name.size());
  return rest.empty() || rule.form == Form::family || rule.form == Form::joined ||
         (rule.takes_value() && rest[0] == '=') ||
         (rule.form == Form::numbered && parse_number(rest));
}

void parse_into(Flags& flags, const Strings& words, bool forwarded) {
  for (size_t i = 0; i < words.size(); ++i) {
    const FlagRule& rule = rule_for(words[i]);
    Flag flag{{words[i]}, rule.name, words[i].substr(rule.name.size()), rule.effects, forwarded};
    if (rule.takes_value() && flag.value.empty() && i + 1 < words.size()) {
      flag.value = flag.words.emplace_back(words[++i]);
    } else if (flag.value.starts_with('=')) {
      flag.value.erase(0, 1);
    }
    // The GPU of the machine that builds decides it.
    if (flag.has(kNamesArchs) && flag.value == "native") flag.effects |= kUntracked;
    // Its `-z` may be forwarded in the flag before.
    if (flag.value == "defs" && is_one_of(flag.name, {"-z", ""})) flag.effects |= kForbidsUndefined;
    flags.push_back(flag);
    if (flag.has(kForwards))
      parse_into(flags,
                 split(flag.value, is_one_of(flag.name, {"-Xlinker", "-Wl,"}) ? "," : ", '\""),
                 true);
  }
}

bool adds_x86_instructions(const std::string& flag) {
  return starts_with_any(flag, {"-mavx", "-mamx", "-mfma", "-mbmi", "-msse4", "-mapx"})
             ? !flag.starts_with("-mavx256-")
             : is_one_of(flag, {"-msse3", "-mssse3", "-mf16c", "-mpopcnt", "-mlzcnt", "-mmovbe",
                                "-maes", "-mvaes", "-mpclmul", "-mvpclmulqdq", "-msha", "-mgfni",
                                "-madx", "-mrdrnd", "-mrdseed", "-mcrc32", "-mabm", "-mxop"});
}

}  // namespace

const FlagRule& rule_for(std::string_view word) {
  // By the second character, since a large build asks for hundreds of thousands of words.
  static const auto kRules = [] {
    std::array<std::vector<FlagRule>, 256> rules;
    for (const Row& row : kTable) {
      for (std::string_view names = row.names; !names.empty();) {
        const std::string_view name = names.substr(0, names.find(' '));
        rules[static_cast<uint8_t>(name[name[0] == '-' ? 1 : 0])].push_back(
            {name, row.form, row.effects});
        names.remove_prefix(std::min(name.size() + 1, names.size()));
      }
    }
    return rules;
  }();
  static constexpr FlagRule kNone;
  const FlagRule* best = &kNone;
  if (word.size() < 2) return kNone;
  for (const FlagRule& rule : kRules[static_cast<uint8_t>(word[word[0] == '-' ? 1 : 0])]) {
    if (rule.name.size() > best->name.size() && fits(rule, word)) best = &rule;
  }
  return *best;
}

Flags parse_flags(const Strings& words) {
  Flags flags;
  parse_into(flags, words, false);
  return flags;
}

Flags with_effect(const Flags& flags, uint64_t effects) {
  Flags found;
  for (const Flag& flag : flags) {
    if (flag.has(effects)) found.push_back(flag);
  }
  return found;
}

bool has_effect(const Strings& words, uint64_t effects) {
  return !with_effect(parse_flags(words), effects).empty();
}

Strings words_of(const Flags& flags) {
  Strings words;
  for (const Flag& flag : flags) {
    if (!flag.forwarded) append(words, flag.words);
  }
  return words;
}

std::string spelling_of(const Flags& flags, uint64_t effects) {
  const Flag* written = nullptr;
  for (const Flag& flag : flags) {
    if (written == nullptr || !flag.forwarded) written = &flag;
    if (flag.has(effects)) return join(written->words, " ");
  }
  return {};
}

void drop_harmful_flags(Strings& link_flags) {
  std::erase_if(link_flags, [](auto& flag) { return rule_for(flag).effects & kChangesFloats; });
  std::ranges::replace(link_flags, std::string("-Ofast"), std::string("-O3"));
}

std::string relocatable_flag(const Flags& flags) {
  const Flags all = with_effect(flags, kRelocates);
  return all.empty() || all.back().value == "false" ? "" : join(all.back().words, "=");
}

std::string wide_cpu_flag(const Flags& flags, const std::string& cpu) {
  // The last of each kind counts.
  std::string arch;
  std::string model;
  Strings features;
  for (const Flag& flag : with_effect(flags, kNamesCpu)) {
    const std::string& word = flag.words[0];
    if (flag.name == "-march=") arch = word;
    if (flag.name == "-mcpu=" && cpu == "aarch64") model = word;
    if (word.starts_with("-mno-")) std::erase(features, "-m" + word.substr(5));
    if (cpu == "x86_64" && adds_x86_instructions(word)) features.push_back(word);
  }
  // Beside -march, -mcpu only tunes.
  if (arch.empty()) arch = model;
  if (!is_one_of(arch, {"", "-march=x86-64", "-march=k8", "-march=armv8-a", "-march=armv8-a+simd",
                        "-mcpu=generic"}))
    return arch;
  return features.empty() ? "" : features[0];
}

}  // namespace km
