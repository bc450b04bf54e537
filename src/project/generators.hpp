// `[tool.kernmill.generate]`: programs that write sources before anything is compiled.
//
// Reading a project runs none of them. A pattern in `sources` that may match what they write stays
// among its group's files as a stand-in. It is planned like any file, and so learns its archs,
// which the generator may want to be told. Only a build replaces it by the files themselves.
#pragma once

#include <map>

#include "formats/document.hpp"

namespace km {

class SourceTree;

struct Generator {
  std::string name;
  Strings command;  // it and `env` may hold placeholders
  std::map<std::string, std::string> env;
  Strings packages;  // of Python, as requirements
  Strings inputs;    // paths and globs from the root, as are the outputs
  Strings outputs;
  Value origin;  // for messages

  bool makes(std::string_view path) const;
  // Whether a file that the glob matches could be among its outputs.
  bool may_make(std::string_view pattern) const;
  bool mentions(std::string_view placeholder) const;
};

// The generated files that a pattern in `sources` means.
struct StandIn {
  std::string pattern;
  Strings unwanted;            // by the `!` patterns after it
  std::vector<StandIn> taken;  // by the target's source groups

  bool matches(std::string_view path) const;
};

struct Generators {
  std::vector<Generator> all;
  std::map<std::string, StandIn> stand_ins;  // by the name that each has among the sources

  // Such a file of the project's own is left from an earlier run, and nothing may read it.
  bool make(std::string_view path) const;
  // Whether the path is an output, or a folder that may hold one.
  bool reach(std::string_view path) const;
  // The name of the pattern's stand-in, which leaves alone what the stand-ins among `taken` mean.
  // Empty if it can match no output.
  std::string add_stand_in(const std::string& pattern, const Strings& unwanted = {},
                           const Strings& taken = {});
  // The names of those for CUDA files that it may write.
  Strings cuda_stand_ins(const Generator& generator) const;
  // The files that the generator may read, each with whether the manifest gives its very path.
  // Throws InputError if one is missing.
  std::map<std::string, bool> inputs_of(const Generator& generator, SourceTree& tree) const;
};

// Such as "{archs}". Only a generator's `command` and `env` take them all.
const Strings& cell_placeholders();

// Touches no file. Throws InputError.
Generators parse_generators(const Value& table);

}  // namespace km
