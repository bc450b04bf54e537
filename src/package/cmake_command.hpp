// One command of an exported CMakeLists.txt, written so that the project's texts stay texts.
#pragma once

#include "formats/version.hpp"

namespace km {

class CmakeCommand {
 public:
  explicit CmakeCommand(std::string name) : head_(std::move(name) + "(") {}
  CmakeCommand(std::string name, const std::string& argument);

  // Each leaves out a keyword that has no value.
  CmakeCommand& flag(const char* keyword, bool set);
  CmakeCommand& one(const char* keyword, const std::string& value);
  CmakeCommand& one(const char* keyword, const std::optional<Version>& version);
  CmakeCommand& list(const char* keyword, const Strings& values);
  // `code` goes in as it is.
  CmakeCommand& raw(const char* keyword, const std::string& code);

  // With a final line break.
  std::string str() const;

 private:
  std::string head_;
  std::vector<Strings> groups_;  // a keyword and its values
};

}  // namespace km
