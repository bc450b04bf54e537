#pragma once

#include <sys/types.h>

#include <map>

#include "base/files.hpp"

namespace km {

using Environment = std::map<std::string, std::string>;

// Empty if unset.
std::string get_env(const char* name);
Environment current_environment();
// Searches a colon-separated list, by default PATH. Empty if there is none.
fs::path find_program(std::string_view name, std::string_view search = get_env("PATH"));

struct Command {
  Strings argv;
  std::optional<Environment> env;  // ours if absent
  fs::path cwd;
  // If set, receives stderr, and the result holds stdout alone.
  Sink on_stderr;
  // Called several times a second with the id of the process group. False kills the group.
  std::function<bool(pid_t)> on_tick;
};

struct Exit {
  int status = 0;  // 128 + the signal, if one killed it
  std::string output;
  uint64_t peak_memory = 0;  // of its largest process
  double seconds = 0;
  bool ok() const { return status == 0; }
};

// Runs in a process group of its own, which is killed on an interrupt; then throws Interrupted.
// A program that cannot start gives status 127 and the cause as its output.
Exit run(const Command& command);
// Trimmed stdout, or nothing if the command failed.
std::optional<std::string> output_of(const Strings& argv);

// From here on SIGINT, SIGTERM and SIGHUP ask for an orderly stop.
void catch_interrupts();
// Before starting a command in kernmill's place.
void ignore_as_our_caller_does();
// The signal's number, or 0.
int interrupted();
void throw_if_interrupted();

// As exec takes them: "NAME=value", and pointers into `strings` that end with a null.
Strings assignments(const Environment& env);
std::vector<char*> c_strings(Strings& strings);

}  // namespace km
