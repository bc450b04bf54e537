#include "verify/machine_code.hpp"

#include <cstring>

namespace km {
namespace {

constexpr size_t kInstruction = 16;
constexpr uint64_t kSlot = 8;

template <class T>
T load(std::string_view bytes, size_t at) {
  T value;
  std::memcpy(&value, bytes.data() + at, sizeof(T));
  return value;
}

uint64_t bits(uint64_t word, int first, int count) {
  return word >> first & ((uint64_t{1} << count) - 1);
}

bool same_slot(const MachineCode& left, uint64_t here, const MachineCode& right, uint64_t there) {
  const auto ours = left.addresses.find(here - here % kSlot);
  const auto theirs = right.addresses.find(there - there % kSlot);
  return ours != left.addresses.end() && theirs != right.addresses.end() &&
         here % kSlot == there % kSlot && ours->second == theirs->second;
}

// The operand `c[4][offset]`, from an instruction's low half: the operands' form is in bits 9 to
// 11, the offset in 38 to 53, and the bank in 54 to 58.
std::optional<uint64_t> table_operand(uint64_t word) {
  constexpr uint64_t kLoad = 0xb82;         // LDC
  constexpr uint64_t kUniformLoad = 0x7ac;  // LDCU, whose offset starts a bit lower
  constexpr uint64_t kNoRegister = 0xff;
  const uint64_t opcode = bits(word, 0, 12);
  const uint64_t form = bits(word, 9, 3);
  if ((form != 3 && form != 5) || bits(word, 54, 5) != 4) return std::nullopt;
  if (opcode == kLoad && bits(word, 24, 8) != kNoRegister) return std::nullopt;
  return opcode == kUniformLoad ? bits(word, 37, 17) : bits(word, 38, 16);
}

// A call to an outside function loads through a register, which a move has set to the offset.
bool loads_through_register(std::string_view bytes) {
  for (size_t at = 0; at < bytes.size(); at += kInstruction) {
    const auto word = load<uint64_t>(bytes, at);
    if (bits(word, 0, 12) == 0xb82 && bits(word, 54, 5) == 4 && !table_operand(word)) return true;
  }
  return false;
}

// MOV and UMOV, and the IMAD and HFMA2 that stand in for them.
bool moves_immediate(uint64_t word) {
  static const std::vector<uint64_t> kOpcodes{0x802, 0x882, 0x424, 0x431, 0x435};
  return contains(kOpcodes, bits(word, 0, 12));
}

}  // namespace

bool same_instructions(const MachineCode& left, const MachineCode& right, int arch) {
  if (arch < 70 || left.addresses == right.addresses || left.bytes.size() % kInstruction != 0) {
    return left.bytes == right.bytes;
  }
  if (left.bytes.size() != right.bytes.size()) return false;
  const bool calls_out = loads_through_register(left.bytes);
  for (size_t at = 0; at < left.bytes.size(); at += kInstruction) {
    if (load<uint64_t>(left.bytes, at + 8) != load<uint64_t>(right.bytes, at + 8)) return false;
    const auto ours = load<uint64_t>(left.bytes, at);
    const auto theirs = load<uint64_t>(right.bytes, at);
    const auto here = table_operand(ours);
    if (const auto there = table_operand(theirs); here && there) {
      constexpr uint64_t kOffsetBits = uint64_t{0x1ffff} << 37;
      if (((ours ^ theirs) & ~kOffsetBits) != 0) return false;
      if (!same_slot(left, *here, right, *there)) return false;
    } else if (ours != theirs) {
      if (!calls_out || !moves_immediate(ours) || bits(ours ^ theirs, 0, 32) != 0) return false;
      if (!same_slot(left, ours >> 32, right, theirs >> 32)) return false;
    }
  }
  return true;
}

bool same_annotations(const MachineCode& left, const MachineCode& right) {
  if (left.bytes.size() != right.bytes.size()) return false;
  const auto is_slot = [&](size_t at) {
    return at + 2 <= left.bytes.size() &&
           same_slot(left, load<uint16_t>(left.bytes, at), right, load<uint16_t>(right.bytes, at));
  };
  for (size_t at = 0; at < left.bytes.size(); ++at) {
    if (left.bytes[at] != right.bytes[at] && !is_slot(at) && !(at > 0 && is_slot(at - 1))) {
      return false;
    }
  }
  return true;
}

}  // namespace km
