// What the flags of GCC, nvcc and the linker mean to kernmill. The table in flags.cpp says how each
// takes its value and what effects it has, so that other code can ask for an effect.
//
// One table serves the three tools, since each hands flags on to the next. A flag that it lacks has
// no effect, and is passed on unchanged.
#pragma once

#include "base/text.hpp"

namespace km {

enum Effect : uint64_t {
  kForwards = 1 << 0,        // its value is a list of flags for another tool
  kDefines = 1 << 1,         // or undefines a macro
  kSearches = 1 << 2,        // names an include folder, which the assembler searches too
  kSearchesMore = 1 << 3,    // names one for the preprocessor alone
  kForcesHeader = 1 << 4,    // its value may be a path, or a name to search for
  kReadsPath = 1 << 5,       // its value
  kWritesPath = 1 << 6,      // its value
  kListsFlags = 1 << 7,      // its value is a file of more flags
  kUntracked = 1 << 8,       // a compiler then reads or writes something that a key would miss
  kShowsDefines = 1 << 9,    // the object can show a define that the preprocessed text does not
  kShowsCommand = 1 << 10,   // the object records the command line
  kDebugs = 1 << 11,         // the binary is to keep its debug information
  kKeepsUnused = 1 << 12,    // device code that nothing uses is emitted
  kSteersCicc = 1 << 13,     // the device passes may read another language
  kRelocates = 1 << 14,      // device code is linked later, unless the value is `false`
  kNamesArchs = 1 << 15,     // for nvcc
  kNamesStandard = 1 << 16,  // of the language
  kNamesCpu = 1 << 17,       // or turns some of its instructions on or off
  kThreads = 1 << 18,        // nvcc runs its steps in parallel
  kHostLto = 1 << 19,
  kDeviceLto = 1 << 20,
  kForNvlink = 1 << 21,
  kLibrary = 1 << 22,
  kLibraryFolder = 1 << 23,
  kLinksStatically = 1 << 24,  // all, or the runtime that it names
  kTakesArchives = 1 << 25,    // for the libraries that follow it
  kForbidsUndefined = 1 << 26,
  kWritesMap = 1 << 27,
  kBindsSymbols = 1 << 28,   // decides whether others may replace a library's own
  kChangesFloats = 1 << 29,  // in a link, it adds start-up code that does so for the whole process
  kOptimises = 1 << 30,
  kLineInfo = uint64_t{1} << 31,     // device code names its sources
  kLeavesFiles = uint64_t{1} << 32,  // beside the object, for the user
  kCompiles = uint64_t{1} << 33,     // to an object
  kOtherWork = uint64_t{1} << 34,    // the driver then does something else, or reports on itself
  kNamesOutput = uint64_t{1} << 35,
  kNamesLanguage = uint64_t{1} << 36,
  kNamesHostCompiler = uint64_t{1} << 37,
  kListsHeaders = uint64_t{1} << 38,  // asks for a dependency file, or shapes it
  kMapsPaths = uint64_t{1} << 39,     // in what the object records
  kSanitises = uint64_t{1} << 40,
  kHoldsRawPaths = uint64_t{1} << 41,  // the object records paths that no map reaches
};

struct FlagRule {
  enum class Form {
    bare,      // the name alone
    family,    // any word that begins with the name
    separate,  // a value follows `=` or as the next word
    joined,    // or directly after the name
    numbered,  // or directly, if it is a number
  };
  std::string_view name;
  Form form = Form::bare;
  uint64_t effects = 0;

  bool takes_value() const { return form >= Form::separate; }
};

// The rule with the longest name that fits the word, or one with no name and no effect.
const FlagRule& rule_for(std::string_view word);

struct Flag {
  Strings words;          // one or two, as they were written
  std::string_view name;  // as in the table; empty if that lacks it
  std::string value;
  uint64_t effects = 0;
  bool forwarded = false;  // it stands within the flag before it, whose words hold it too

  bool has(uint64_t any) const { return (effects & any) != 0; }
};
using Flags = std::vector<Flag>;

// In their order, each followed by those that it forwards.
Flags parse_flags(const Strings& words);
// Those that have any of the effects.
Flags with_effect(const Flags& flags, uint64_t effects);
// Whether any of the words, or of the flags that they forward, has any of the effects.
bool has_effect(const Strings& words, uint64_t effects);
// The words of those that are not forwarded.
Strings words_of(const Flags& flags);
// The first that has any of the effects, as the user wrote it, or empty.
std::string spelling_of(const Flags& flags, uint64_t effects);

// A library must not change how the whole process computes with floats.
void drop_harmful_flags(Strings& link_flags);
// The flag that makes device code relocatable, or empty.
std::string relocatable_flag(const Flags& flags);
// A flag that lets the compiler use instructions that not every such CPU has, or empty.
std::string wide_cpu_flag(const Flags& flags, const std::string& cpu);
inline bool is_native_flag(std::string_view flag) { return flag.ends_with("=native"); }

}  // namespace km
