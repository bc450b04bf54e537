// Bounds-checked reads of little-endian binary data.
#pragma once

#include <cstring>

#include "base/error.hpp"
#include "base/text.hpp"

namespace km {

// Every read that leaves its data throws the same Error.
class ByteReader {
 public:
  explicit ByteReader(std::string complaint) : complaint_(std::move(complaint)) {}

  [[noreturn]] void fail() const { throw Error(complaint_); }

  std::string_view slice(std::string_view data, uint64_t offset, uint64_t size) const {
    if (offset > data.size() || size > data.size() - offset) fail();
    return data.substr(offset, size);
  }

  template <class T>
  T at(std::string_view data, uint64_t offset) const {
    T value;
    std::memcpy(&value, slice(data, offset, sizeof(T)).data(), sizeof(T));
    return value;
  }

  // Up to the next NUL.
  std::string_view string(std::string_view data, uint64_t offset) const {
    const size_t end = data.find('\0', offset);
    if (end == std::string_view::npos) fail();
    return data.substr(offset, end - offset);
  }

 private:
  std::string complaint_;
};

}  // namespace km
