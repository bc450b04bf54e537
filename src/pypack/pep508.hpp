// Names of Python packages, requirements and environment markers.
#pragma once

#include <map>

#include "pypack/pep440.hpp"

namespace km {

// Of a project or an extra.
bool is_valid_name(std::string_view name);
// "My_Kernel.x" gives "my-kernel-x".
std::string canonical_name(std::string_view name);
// For file and folder names: "my_kernel_x".
std::string escaped_name(std::string_view name);

struct MarkerEnvironment {
  // By marker variable; one that is missing is empty.
  std::map<std::string, std::string> values;
  // Those that are asked for, for both `extra == "x"` and `"x" in extras`.
  Strings extras;
  Strings dependency_groups;

  // `python` is "3.12" or "3.12.4"; `cpu` is "x86_64" or "aarch64"; `os` is "linux" or "windows".
  static MarkerEnvironment cpython(std::string_view python, std::string_view cpu,
                                   std::string_view os = "linux");
};

// One comparison, or several markers joined by `and` or by `or`.
struct Marker {
  struct Operand {
    std::string text;
    bool is_variable = false;
  };

  std::string op;  // "and" and "or" have `parts`; any other has `left` and `right`
  Operand left;
  Operand right;
  std::vector<Marker> parts;

  static std::optional<Marker> parse(std::string_view text);
  static Marker both(Marker first, Marker second);
  // `extra == "name"`
  static Marker for_extra(std::string_view name);

  std::string str() const;
  // A comparison that means nothing, such as `os_name ~= "posix"`, is false.
  bool evaluate(const MarkerEnvironment& environment) const;
};

struct Requirement {
  std::string name;  // as written
  Strings extras;
  SpecifierSet specifiers;
  std::string url;
  std::optional<Marker> marker;

  static std::optional<Requirement> parse(std::string_view text);
  std::string str() const;
  // The same, but only where `condition` holds too.
  Requirement when(Marker condition) const;
  bool applies(const MarkerEnvironment& environment) const {
    return !marker || marker->evaluate(environment);
  }
};

}  // namespace km
