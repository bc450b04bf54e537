// Reads another build system's command as a compile of one source, or says why it is none.
// It adds no flag and changes no order.
#pragma once

#include <variant>

#include "base/process.hpp"
#include "compilers/invocation.hpp"

namespace km {

// The file of make rules that -MD and its kin ask for.
struct Depfile {
  std::string path;
  Strings targets;  // as make is to read them
  bool system_headers = true;
  bool phony = false;  // each header also gets an empty rule
};

// Its paths are as the command spells them.
struct CompileCommand {
  Invocation invocation;  // without what the members below hold
  std::string object;
  std::optional<Depfile> depfile;
  std::string host_compiler;  // nvcc's
};

// The command must run as it is.
struct Bypass {
  std::string reason;
};

// Response files are read from the current folder.
std::variant<CompileCommand, Bypass> parse_command(const Strings& argv, const Environment& env);

// Split at spaces outside quotes, as gcc splits a response file. `open` tells of an unclosed quote.
Strings quoted_words(std::string_view text, bool* open = nullptr);
// With what make would misread escaped.
std::string make_quoted(std::string_view path);

}  // namespace km
