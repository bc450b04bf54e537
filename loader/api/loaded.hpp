// The kernels' libraries in this process. None is ever unloaded: Torch keeps their operators, and
// callers their functions and objects.
#pragma once

#include "loader/resolver.hpp"

namespace km::loader {

class LoadedLibrary {
 public:
  // The same bytes are loaded once. Throws a Misfit, before any of its code has run, if it cannot
  // be loaded or would clash with another.
  static LoadedLibrary& open(const Resolution& kernel, const Library& library);

  // Its `entry` is null if there is none.
  kernmill_function function(const std::string& name);
  Strings function_names() const;

 private:
  std::string path_;
  void* handle_ = nullptr;
  void* module_ = nullptr;
  std::map<std::string, kernmill_function> module_functions_;
};

}  // namespace km::loader
