// Makes a device pass independent of the other archs that are built.
//
// Thrust and CUB put the list of all archs into the name of an inline namespace, and Torch's
// headers include Thrust. So cut text gets a fixed name in its place. Renaming a namespace
// throughout changes only symbols, and those get the real name back in what cicc writes.
#pragma once

#include <string>
#include <string_view>

namespace km {

struct Renamed {
  std::string text;
  std::string names;  // for `restore_arch_names`
};
Renamed hide_arch_names(std::string_view preprocessed);

struct DeviceOutput {
  std::string ptx;
  std::string stub;
};
// A private variable that no code uses keeps the fixed name, or every arch's PTX would still
// change. Throws an Error at a use that it does not understand.
DeviceOutput restore_arch_names(std::string_view ptx, std::string_view stub,
                                std::string_view names);

// The lead's stub registers the variables of every arch. Throws an Error if their names differ.
void require_same_fixed_names(std::string_view lead_ptx, std::string_view ptx);

}  // namespace km
