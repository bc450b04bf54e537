// Protocol Buffers' wire format, as far as the Remote Execution API needs it. Callers give the
// fields' numbers, from remote_execution.proto and bytestream.proto.
#pragma once

#include "base/text.hpp"

namespace km::farm {

// Fields must come in the order of their numbers, since messages are named by their digests.
class Encoder {
 public:
  // These two leave out a zero and an empty text, as the canonical form demands.
  Encoder& number(unsigned field, uint64_t value);
  Encoder& text(unsigned field, std::string_view value);
  // A message, or an element of a repeated field.
  Encoder& item(unsigned field, std::string_view value);
  // For a field whose `size` bytes the caller appends.
  Encoder& announce(unsigned field, uint64_t size);

  operator const std::string&() const { return bytes_; }  // NOLINT(google-explicit-constructor)
  operator std::string_view() const { return bytes_; }    // NOLINT(google-explicit-constructor)

 private:
  void varint(uint64_t value);
  std::string bytes_;
};

// A view of bytes that must outlive it. An absent field is zero or empty.
class Message {
 public:
  // Throws an Error if they are no message.
  explicit Message(std::string_view bytes);

  bool has(unsigned field) const { return last(field) != nullptr; }
  uint64_t number(unsigned field) const;
  std::string_view text(unsigned field) const;
  Message message(unsigned field) const { return Message(text(field)); }
  std::vector<uint64_t> numbers(unsigned field) const;
  std::vector<Message> messages(unsigned field) const;

 private:
  struct Field {
    uint64_t number = 0;
    uint64_t value = 0;
    std::optional<std::string_view> text;
  };
  const Field* last(unsigned field) const;
  std::vector<Field> fields_;
};

}  // namespace km::farm
