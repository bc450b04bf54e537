// The two DWARF tables that hold something for each function: call frames and lines.
#pragma once

#include "objects/bytes.hpp"

namespace km {

// An entry of .eh_frame or .debug_frame, by offsets in its section.
struct FrameEntry {
  uint64_t start = 0;
  uint64_t body = 0;  // past its length and its id; for a function, the address comes first
  uint64_t end = 0;
  std::optional<uint64_t> common;  // the start of the entry that it extends; none for such a one
};

enum class FrameTable { eh_frame, debug_frame };
std::vector<FrameEntry> parse_frames(std::string_view data, FrameTable table,
                                     const ByteReader& read);

struct LineRow {
  uint64_t address = 0;
  std::string file;
  int64_t line = 0;
  uint64_t column = 0;
  // NVIDIA's extension: the row that this code was inlined at, and its name in .debug_str.
  uint64_t inlined_at = 0;
  uint64_t function_name = 0;
};

// The rows of one function.
struct LineSequence {
  uint64_t address_at = 0;  // the offset that a relocation names the function at
  std::vector<LineRow> rows;
};

// Versions 2 and 3, as cubins have. Files' times and sizes are dropped.
std::vector<LineSequence> parse_lines(std::string_view data, const ByteReader& read);

}  // namespace km
