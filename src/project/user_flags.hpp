// The flags that a build gets from outside the manifest: CXXFLAGS and its kin, and --debug. Nothing
// else reads those variables.
#pragma once

#include "base/text.hpp"

namespace km {

struct Project;

// Their relative paths start from the project's folder, as those of a manifest do.
struct UserFlags {
  bool debug = false;
  Strings c;
  Strings cxx;
  Strings nvcc_before;  // ahead of kernmill's own; all others follow the project's
  Strings nvcc;
  Strings link;
  bool operator==(const UserFlags&) const = default;

  // Whatever sets this build apart from one without them.
  Strings words() const;
};

// Throws InputError for a quote that is left open.
UserFlags read_user_flags(const Project& project, bool debug);

// For an artifact's record, since the flags may hold what no artifact should. Empty if it is not
// built for CUDA and only nvcc's variables, or none, are set.
std::string user_flags_digest(bool cuda, bool debug);

// What a build compiles, and with whose tools.
struct FlagReaders {
  bool c = false;
  bool cxx = false;
  bool cuda = false;
  bool host = false;
};
// For each variable that is set, a line that says whether it is used.
Strings describe_flag_variables(const FlagReaders& readers);

}  // namespace km
