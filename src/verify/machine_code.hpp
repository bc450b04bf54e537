// A kernel finds a variable, or an outside function such as vprintf, through a table of addresses
// in constant bank 4, and has the offset of its slot built in. Every variable gets a slot, used or
// not, so an unused one changes the bytes of kernels that know nothing of it. These compare the
// bytes, and the offsets by what their slots hold.
#pragma once

#include <map>

#include "base/text.hpp"

namespace km {

struct MachineCode {
  std::string_view bytes;
  const std::map<uint64_t, std::string>& addresses;  // what each slot holds, by offset
};

// A `.text` section. Before sm_70 the encoding is another, and the bytes must be equal.
bool same_instructions(const MachineCode& left, const MachineCode& right, int arch);

// A `.nv.capmerc.text` section, which repeats some operands of the instructions.
bool same_annotations(const MachineCode& left, const MachineCode& right);

}  // namespace km
