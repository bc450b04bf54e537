// A stream does not say where its blocks start, and each block copies from the 32 KiB before it.
// So a thread that works ahead guesses both. It searches its segment for what reads as a block's
// header. From there it inflates twice, after two made-up windows that differ in every byte. Where
// the two outputs agree, that is the real byte; elsewhere the pair names its place in the window.
//
// The caller's thread has the real inflater. It uses a guess only when that inflater has itself
// come to a block at the very bit where the guess began, and then jumps to the guess's end. It
// inflates whatever else there is: stored data, false headers, damage and the stream's two ends.
#include "base/inflate_ahead.hpp"

#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <deque>
#include <future>
#include <optional>
#include <vector>

namespace km {
namespace {

constexpr size_t kShortestSegment = size_t{128} << 10;
constexpr size_t kLongestSegment = size_t{512} << 10;
constexpr size_t kLargestGuess = size_t{3} << 20;
constexpr size_t kAheadPiece = size_t{128} << 10;
constexpr size_t kLongestSearch = size_t{256} << 10;
constexpr size_t kHeaderRoom = 512;  // more than a block's header takes

uint64_t word_at(const void* bytes) {
  static_assert(std::endian::native == std::endian::little);
  uint64_t word = 0;
  std::memcpy(&word, bytes, sizeof word);
  return word;
}

// At least 57 of them.
uint64_t bits_from(std::string_view bytes, size_t bit) {
  return word_at(&bytes[bit / 8]) >> bit % 8;
}

// A header begins with a Huffman code for its other codes, as lengths of three bits. By chance they
// seldom make a complete one.
bool has_complete_precode(std::string_view bytes, size_t bit) {
  // For four lengths, the share of the code that they take, in 128ths.
  static const auto shares = [] {
    std::array<uint16_t, 4096> table{};
    for (size_t i = 1; i < table.size(); ++i)
      table[i] = table[i / 8] + (i % 8 == 0 ? 0 : 128 >> i % 8);
    return table;
  }();
  const uint64_t count = 4 + (bits_from(bytes, bit + 13) & 15);
  const uint64_t lengths = bits_from(bytes, bit + 17) & ((uint64_t{1} << 3 * count) - 1);
  const auto share = [&](int part) { return shares[lengths >> 12 * part & 4095]; };
  return share(0) + share(1) + share(2) + share(3) + share(4) == 128;
}

// zlib refuses more than ISA-L does, and can stop after a header.
bool zlib_reads_header(std::string_view bytes, size_t bit) {
  constexpr int kAfterHeader = 256;
  z_stream state{};
  if (inflateInit2(&state, -MAX_WBITS) != Z_OK) throw std::bad_alloc();
  inflatePrime(&state, static_cast<int>(8 - bit % 8),
               static_cast<int>(bits_from(bytes, bit) & 255));
  Bytef none = 0;
  state.next_in = reinterpret_cast<const Bytef*>(bytes.data()) + bit / 8 + 1;
  state.avail_in = kHeaderRoom - 1;
  state.next_out = &none;
  const bool read = inflate(&state, Z_TREES) == Z_OK && (state.data_type & kAfterHeader) != 0;
  inflateEnd(&state);
  return read;
}

// The first bit from the byte `from` on that seems to start a block with codes of its own, other
// than the final one.
std::optional<size_t> find_block(std::string_view bytes, size_t from, size_t reach) {
  constexpr size_t kStride = 4;
  for (size_t at = from; at + kStride <= from + reach; at += kStride) {
    const uint64_t word = bits_from(bytes, at * 8);
    // Such a block starts with the bits 0, 0 and 1.
    for (auto starts = static_cast<uint32_t>(~word & ~word >> 1 & word >> 2); starts != 0;
         starts &= starts - 1) {
      const size_t bit = at * 8 + std::countr_zero(starts);
      if (has_complete_precode(bytes, bit) && zlib_reads_header(bytes, bit)) return bit;
    }
  }
  return std::nullopt;
}

// At place 256 * row + column, the first has `column`, and the second `row + 1` more.
const std::array<std::string, 2>& made_up_windows() {
  static const auto windows = [] {
    std::array<std::string, 2> both;
    for (size_t place = 0; place < Inflater::kWindow; ++place) {
      both[0] += static_cast<char>(place);
      both[1] += static_cast<char>(place + place / 256 + 1);
    }
    return both;
  }();
  return windows;
}

// The blocks from the first that seems to start in one segment, to the first in the next. Its
// buffers serve one segment after another.
class Guess {
 public:
  // False if it comes to nothing.
  bool make(const DeflateStream& stream, uint64_t offset, size_t segment) {
    const size_t reach = std::min(segment, kLongestSearch);
    input_.resize(segment + reach + kHeaderRoom);
    if (offset + input_.size() > stream.packed_size) return false;
    stream.read(offset_ = offset, input_.data(), input_.size());
    const auto start = find_block(input_, 0, reach);
    const auto end = start ? find_block(input_, segment, reach) : std::nullopt;
    if (!start || !end) return false;
    start_ = *start;
    end_ = *end;
    if (run(0, [&] { return false; }) != Inflater::Status::needs_input || !inflater_.waits_at(end_))
      return false;
    // Once the two agree over a whole window, they agree from there on.
    run(1, [&] {
      const size_t at = outputs_[1].size() - Inflater::kWindow;
      return outputs_[1].size() >= Inflater::kWindow &&
             outputs_[0].compare(at, Inflater::kWindow, outputs_[1], at) == 0;
    });
    return true;
  }

  // In bits of the stream.
  uint64_t start() const { return offset_ * 8 + start_; }
  uint64_t end() const { return offset_ * 8 + end_; }
  char last_byte() const { return input_[end_ / 8]; }

  // The real output, given the whole window before it.
  std::string_view resolve(std::string_view window) {
    // By the difference of a pair, and then its first byte.
    std::array<char, 256 + Inflater::kWindow> real;
    std::memcpy(real.data(), made_up_windows()[0].data(), 256);
    std::memcpy(real.data() + 256, window.data(), Inflater::kWindow);
    auto* first = reinterpret_cast<uint8_t*>(outputs_[0].data());
    const auto* second = reinterpret_cast<const uint8_t*>(outputs_[1].data());
    constexpr size_t kWord = 8;
    for (size_t at = 0, size = outputs_[1].size(); at < size; at += kWord) {
      if (at + kWord <= size && word_at(first + at) == word_at(second + at)) continue;
      for (size_t i = at, stop = std::min(at + kWord, size); i < stop; ++i)
        first[i] = real[static_cast<uint8_t>(second[i] - first[i]) * 256 + first[i]];
    }
    return outputs_[0];
  }

 private:
  Inflater::Status run(size_t pass, const std::function<bool()>& enough) {
    std::string& output = outputs_.at(pass);
    output.clear();
    output.reserve(kLargestGuess);
    inflater_.jump(start_, input_[start_ / 8], made_up_windows().at(pass));
    const std::string_view blocks =
        std::string_view(input_).substr(0, end_ / 8 + 1).substr(inflater_.offset());
    return inflater_.feed(blocks, [&](std::string_view piece) {
      if (output.size() + piece.size() > kLargestGuess) return false;
      output += piece;
      return !enough();
    });
  }

  Inflater inflater_{kAheadPiece};
  std::string input_;
  std::array<std::string, 2> outputs_;
  uint64_t offset_ = 0;         // of the input
  size_t start_ = 0, end_ = 0;  // in bits of the input
};

// The real inflater.
class InOrder {
 public:
  InOrder(const DeflateStream& stream, const Inflater::Take& take) : stream_(stream), take_(take) {}

  bool going() const { return result_.status == Inflater::Status::needs_input; }
  InflatedAhead result() const { return result_; }

  void inflate_to(uint64_t offset) {
    while (going() && inflater_.offset() < offset) {
      input_.resize(std::min<uint64_t>(offset - inflater_.offset(), kLongestSegment));
      stream_.read(inflater_.offset(), input_.data(), input_.size());
      result_.status = inflater_.feed(input_, [&](std::string_view piece) { return give(piece); });
    }
  }

  void try_guess(Guess& guess) {
    inflate_to(guess.start() / 8 + 1);
    // With a shorter window, a block may refer to before the stream's start.
    if (!going() || window_.size() < Inflater::kWindow || !inflater_.waits_at(guess.start()))
      return;
    const std::string_view output = guess.resolve(window_);
    result_.ahead += output.size();
    if (!give(output)) {
      result_.status = Inflater::Status::stopped;
      return;
    }
    inflater_.jump(guess.end(), guess.last_byte(), window_);
    // So that it waits in the header, as after inflating its way there.
    result_.status = inflater_.feed({}, take_);
  }

 private:
  bool give(std::string_view piece) {
    window_ += piece.substr(piece.size() - std::min(piece.size(), Inflater::kWindow));
    window_.erase(0, window_.size() - std::min(window_.size(), Inflater::kWindow));
    return take_(piece);
  }

  const DeflateStream& stream_;
  const Inflater::Take& take_;
  Inflater inflater_{kAheadPiece};
  std::string input_, window_;
  InflatedAhead result_;
};

}  // namespace

InflatedAhead inflate_ahead(const DeflateStream& stream, unsigned threads,
                            const Inflater::Take& take) {
  // So that an average one gives a third of the largest guess.
  const size_t segment =
      std::clamp<uint64_t>(stream.packed_size / (stream.size / (kLargestGuess / 3) + 1),
                           kShortestSegment, kLongestSegment);
  InOrder real(stream, take);
  std::deque<Guess> guesses(threads);
  std::vector<std::future<bool>> made(
      threads);  // after the guesses, so that it is waited for first
  const auto begin = [&](uint64_t index) {
    made[index % threads] = std::async(std::launch::async, [&, index] {
      return guesses[index % threads].make(stream, index * segment, segment);
    });
  };
  for (uint64_t index = 1; index <= threads; ++index) begin(index);
  for (uint64_t index = 1; index * segment < stream.packed_size && real.going(); ++index) {
    real.inflate_to(index * segment);
    if (made[index % threads].get()) real.try_guess(guesses[index % threads]);
    begin(index + threads);
  }
  real.inflate_to(stream.packed_size);
  return real.result();
}

}  // namespace km
