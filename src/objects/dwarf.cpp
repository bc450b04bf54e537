#include "objects/dwarf.hpp"

namespace km {
namespace {

struct Cursor {
  const ByteReader& read;
  std::string_view data;
  uint64_t at = 0;

  template <class T>
  T fixed() {
    at += sizeof(T);
    return read.at<T>(data, at - sizeof(T));
  }

  uint64_t leb(bool is_signed = false) {
    uint64_t value = 0;
    for (unsigned shift = 0;; shift += 7) {
      const auto byte = fixed<uint8_t>();
      if (shift >= 64) read.fail();
      value |= uint64_t{byte & 0x7fU} << shift;
      if ((byte & 0x80) != 0) continue;
      const bool negative = is_signed && (byte & 0x40) != 0 && shift < 57;
      return negative ? value | ~uint64_t{0} << (shift + 7) : value;
    }
  }

  std::string string() {
    std::string text(read.string(data, at));
    at += text.size() + 1;
    return text;
  }
};

// One unit of a line table: a header, then a program whose output is rows.
class LineProgram {
 public:
  // `in` is at the unit's version, and its data ends with the unit.
  explicit LineProgram(Cursor in) : in_(in) {
    if (const auto version = in_.fixed<uint16_t>(); version != 2 && version != 3) in_.read.fail();
    const auto length = in_.fixed<uint32_t>();
    const uint64_t program = in_.at + length;
    step_ = in_.fixed<uint8_t>();
    ++in_.at;
    line_base_ = in_.fixed<int8_t>();
    line_range_ = in_.fixed<uint8_t>();
    first_special_ = in_.fixed<uint8_t>();
    if (line_range_ == 0 || first_special_ == 0) in_.read.fail();
    operands_ = in_.read.slice(in_.data, in_.at, first_special_ - 1);
    in_.at += operands_.size();
    Strings dirs{""};
    for (std::string dir; !(dir = in_.string()).empty();) dirs.push_back(dir + "/");
    for (std::string name; !(name = in_.string()).empty();) {
      const uint64_t dir = in_.leb();
      if (dir >= dirs.size()) in_.read.fail();
      files_.push_back(dirs[dir] + name);
      in_.leb();
      in_.leb();
    }
    in_.at = program;
  }

  void run(std::vector<LineSequence>& sequences) {
    while (in_.at < in_.data.size()) {
      LineSequence& sequence = sequences.emplace_back();
      row_ = {.file = file(1), .line = 1};
      while (step(sequence)) {
      }
    }
  }

 private:
  enum : uint8_t { kExtended, kCopy, kAdvance, kLine, kFile, kColumn, kAddConst = 8, kAddFixed };
  enum : uint8_t { kEnd = 1, kSetAddress, kInlined = 0x90, kFunctionName };

  std::string file(uint64_t index) const { return index < files_.size() ? files_[index] : ""; }
  void add_lines(uint64_t count) { row_.line = static_cast<int64_t>(row_.line + count); }

  // False at the end of the sequence.
  bool step(LineSequence& sequence) {
    const unsigned code = in_.fixed<uint8_t>();
    if (code >= first_special_) {
      row_.address += (code - first_special_) / line_range_ * step_;
      add_lines(line_base_ + static_cast<int>((code - first_special_) % line_range_));
      sequence.rows.push_back(row_);
      return true;
    }
    switch (code) {
      case kExtended:
        return extended(sequence);
      case kCopy:
        sequence.rows.push_back(row_);
        break;
      case kAdvance:
        row_.address += in_.leb() * step_;
        break;
      case kLine:
        add_lines(in_.leb(true));
        break;
      case kFile:
        row_.file = file(in_.leb());
        break;
      case kColumn:
        row_.column = in_.leb();
        break;
      case kAddConst:
        row_.address += (255 - first_special_) / line_range_ * step_;
        break;
      case kAddFixed:
        row_.address += in_.fixed<uint16_t>();
        break;
      default:
        for (int i = 0; i < static_cast<uint8_t>(operands_[code - 1]); ++i) in_.leb();
    }
    return true;
  }

  bool extended(LineSequence& sequence) {
    const uint64_t length = in_.leb();
    const uint64_t end = in_.at + in_.read.slice(in_.data, in_.at, length).size();
    const auto code = in_.fixed<uint8_t>();
    if (code == kSetAddress) {
      sequence.address_at = in_.at;
      row_.address = in_.fixed<uint64_t>();
    }
    if (code == kInlined) row_.inlined_at = in_.leb();
    if (code == kInlined || code == kFunctionName) row_.function_name = in_.leb();
    if (code == kEnd) sequence.rows.push_back(row_);
    in_.at = end;
    return code != kEnd;
  }

  Cursor in_;
  uint64_t step_ = 1;
  int line_base_ = 0;
  unsigned line_range_ = 0;
  unsigned first_special_ = 0;
  std::string_view operands_;
  Strings files_{""};
  LineRow row_;
};

}  // namespace

std::vector<FrameEntry> parse_frames(std::string_view data, FrameTable table,
                                     const ByteReader& read) {
  std::vector<FrameEntry> entries;
  for (Cursor in{read, data}; in.at < data.size();) {
    FrameEntry entry{.start = in.at};
    uint64_t length = in.fixed<uint32_t>();
    if (length == 0) continue;
    const bool wide = length == UINT32_MAX;
    if (wide) length = in.fixed<uint64_t>();
    const uint64_t id_at = in.at;
    entry.end = id_at + read.slice(data, id_at, length).size();
    const uint64_t id = wide ? in.fixed<uint64_t>() : in.fixed<uint32_t>();
    entry.body = in.at;
    if (entry.body > entry.end) read.fail();
    if (table == FrameTable::eh_frame) {
      if (id != 0) entry.common = id_at - id;
    } else if (id != (wide ? UINT64_MAX : UINT32_MAX)) {
      entry.common = id;
    }
    entries.push_back(entry);
    in.at = entry.end;
  }
  return entries;
}

std::vector<LineSequence> parse_lines(std::string_view data, const ByteReader& read) {
  std::vector<LineSequence> sequences;
  for (uint64_t at = 0; at < data.size();) {
    const uint64_t end = at + sizeof(uint32_t) + read.at<uint32_t>(data, at);
    LineProgram({read, read.slice(data, 0, end), at + sizeof(uint32_t)}).run(sequences);
    at = end;
  }
  return sequences;
}

}  // namespace km
