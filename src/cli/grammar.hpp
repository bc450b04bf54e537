// What a command's file needs to declare its flags. It keeps CLI11, which is slow to compile, in
// one source file.
#pragma once

#include <functional>
#include <map>
#include <memory>

#include "base/text.hpp"

namespace CLI {
class App;
class Option;
}  // namespace CLI

namespace km::cli {

// Returns the exit status. It owns the values that the command's flags are bound to.
using Action = std::function<int()>;

class Flag {
 public:
  explicit Flag(CLI::Option* option) : option_(option) {}
  Flag value_name(const char* name) const;
  // Replaces all that the help shows after the flag's name.
  Flag usage(const char* text) const;
  Flag required() const;
  Flag choices(const Strings& choices) const;
  // `what` completes "it is not".
  Flag accepts(const char* what, bool (*test)(const std::string&)) const;
  Flag divided_by_commas() const;
  // A flag that was declared earlier.
  Flag excludes(const char* name) const;
  Flag hidden(bool hide = true) const;

 private:
  CLI::Option* option_;
};

class Subcommand {
 public:
  // Every command has `--json`.
  Subcommand command(const char* name, const char* help, bool& json, Action action) const;
  // One without `--json`, for another program's command line.
  Subcommand verb(const char* name, const char* help, Action action) const;
  Subcommand hidden() const;
  Subcommand alias(const char* name) const;

  Flag flag(const char* names, bool& value, const char* help) const;
  // Takes a value only after `=`, so that a folder after it is not swallowed.
  Flag flag(const char* names, std::string& value, const char* help) const;
  // A name without dashes is positional.
  Flag option(const char* names, std::string& value, const char* help) const;
  Flag option(const char* names, Strings& values, const char* help) const;
  // From 1 to 4096.
  Flag count(const char* names, unsigned& value, const char* help) const;
  // One value for each use of the flag; see `split_values`.
  Flag list(const char* names, Strings& values, const char* help) const;
  // The same, but hands them over if there are any.
  Flag list(const char* names, const std::function<void(const Strings&)>& take,
            const char* help) const;
  // Takes every argument after `--`, as it is.
  void rest(Strings& values, const char* help) const;

  // What the last of the arguments may become, each with its help. Nothing where a path fits.
  std::map<std::string, std::string> complete(const Strings& words) const;

 private:
  friend class Grammar;
  struct Handler {
    Action action;
    Strings* rest = nullptr;
  };
  using Actions = std::map<const CLI::App*, Handler>;
  Subcommand(CLI::App* app, Actions* actions) : app_(app), actions_(actions) {}

  CLI::App* app_;
  Actions* actions_;
};

class Grammar {
 public:
  Grammar();
  // Of another program, whose `-V` and `--version` print `version`.
  Grammar(const char* name, const char* description, const std::string& version);
  ~Grammar();
  Subcommand root() { return {app_.get(), &actions_}; }
  // Runs the command that the arguments name. Throws InputError for bad usage.
  int run(int argc, char** argv);

 private:
  std::unique_ptr<CLI::App> app_;
  Subcommand::Actions actions_;
};

}  // namespace km::cli
