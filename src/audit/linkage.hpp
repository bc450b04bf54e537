// Which of an artifact's files the dynamic loader would bring in for which.
#pragma once

#include <set>
#include <unordered_map>

#include "audit/artifact.hpp"

namespace km {

// The folders within the artifact that a binary's own search path names, by $ORIGIN. On Windows,
// its own.
Strings searched_folders(const Binary& binary);

class Linkage {
 public:
  // What is loaded along with a binary, itself included.
  struct Scope {
    std::vector<const Binary*> inside;
    std::set<std::string> outside;  // names of libraries
  };

  explicit Linkage(const Artifact& artifact);

  // The file of the artifact with this name or SONAME, or null.
  const Binary* find(const Binary& user, const std::string& name) const;
  // Whether `user` finds it by a search path, its own or an inherited one.
  bool reaches(const Binary& user, const std::string& name) const;
  // Also all that is loaded by the files that load this one: it may use their symbols.
  Scope scope_of(const Binary& binary) const;

 private:
  // With the binary itself.
  std::vector<const Binary*> users_of(const Binary& binary) const;

  std::unordered_map<std::string, std::vector<const Binary*>> by_name_;
  std::set<std::string> paths_;
  std::unordered_map<const Binary*, std::vector<const Binary*>> users_;
};

}  // namespace km
