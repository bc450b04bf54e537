#include "farm/proto.hpp"

#include <ranges>

#include "base/error.hpp"

namespace km::farm {
namespace {

enum WireType : uint8_t { kVarint = 0, kEightBytes = 1, kSized = 2, kFourBytes = 5 };

[[noreturn]] void throw_malformed() { throw Error("it sends a malformed message"); }

std::string_view take_bytes(std::string_view& rest, uint64_t size) {
  if (size > rest.size()) throw_malformed();
  const std::string_view taken = rest.substr(0, size);
  rest.remove_prefix(size);
  return taken;
}

uint64_t take_varint(std::string_view& rest) {
  uint64_t value = 0;
  for (unsigned shift = 0; shift < 64; shift += 7) {
    const auto byte = static_cast<uint8_t>(take_bytes(rest, 1)[0]);
    value |= uint64_t{byte & 0x7fU} << shift;
    if (byte < 0x80) return value;
  }
  throw_malformed();
}

}  // namespace

void Encoder::varint(uint64_t value) {
  for (; value >= 0x80; value >>= 7) bytes_ += static_cast<char>(value | 0x80);
  bytes_ += static_cast<char>(value);
}

Encoder& Encoder::number(unsigned field, uint64_t value) {
  if (value == 0) return *this;
  varint(field << 3 | kVarint);
  varint(value);
  return *this;
}

Encoder& Encoder::text(unsigned field, std::string_view value) {
  return value.empty() ? *this : item(field, value);
}

Encoder& Encoder::item(unsigned field, std::string_view value) {
  announce(field, value.size()).bytes_ += value;
  return *this;
}

Encoder& Encoder::announce(unsigned field, uint64_t size) {
  varint(field << 3 | kSized);
  varint(size);
  return *this;
}

Message::Message(std::string_view bytes) {
  while (!bytes.empty()) {
    const uint64_t tag = take_varint(bytes);
    const uint64_t type = tag & 7;
    if (type == kVarint) {
      fields_.push_back({tag >> 3, take_varint(bytes)});
    } else if (type == kSized) {
      const uint64_t size = take_varint(bytes);
      fields_.push_back({tag >> 3, 0, take_bytes(bytes, size)});
    } else if (type == kEightBytes || type == kFourBytes) {
      take_bytes(bytes, type == kEightBytes ? 8 : 4);
    } else {
      throw_malformed();
    }
  }
}

const Message::Field* Message::last(unsigned field) const {
  for (const Field& candidate : fields_ | std::views::reverse) {
    if (candidate.number == field) return &candidate;
  }
  return nullptr;
}

uint64_t Message::number(unsigned field) const { return has(field) ? last(field)->value : 0; }

std::string_view Message::text(unsigned field) const {
  return has(field) ? last(field)->text.value_or("") : "";
}

std::vector<uint64_t> Message::numbers(unsigned field) const {
  std::vector<uint64_t> values;
  for (const Field& one : fields_) {
    if (one.number != field) continue;
    if (!one.text) values.push_back(one.value);
    for (auto packed = one.text.value_or(""); !packed.empty();)
      values.push_back(take_varint(packed));
  }
  return values;
}

std::vector<Message> Message::messages(unsigned field) const {
  std::vector<Message> all;
  for (const Field& one : fields_) {
    if (one.number == field) all.emplace_back(one.text.value_or(""));
  }
  return all;
}

}  // namespace km::farm
