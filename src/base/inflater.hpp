// Inflates a raw deflate stream, from its start or from the start of any block.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

struct inflate_state;

namespace km {

class Inflater {
 public:
  // How far back a block may refer.
  static constexpr size_t kWindow = size_t{32} << 10;
  enum class Status { needs_input, finished, stopped, damaged };
  // Receives the output. False stops the inflater for good.
  using Take = std::function<bool(std::string_view)>;

  // The output comes in pieces of at most `piece_size`.
  explicit Inflater(size_t piece_size);
  ~Inflater();

  // Goes on from a block that starts at `bit` of the stream, which lies in the byte `first`.
  // `window` is the output before that block.
  void jump(uint64_t bit, char first, std::string_view window);
  // `input` is the stream from `offset()` on.
  Status feed(std::string_view input, const Take& take);
  // The first byte of the stream that it has not been given.
  uint64_t offset() const { return offset_; }
  // Whether a block starts at `bit`, and all the output before it, and no more, has been taken.
  bool waits_at(uint64_t bit) const;

 private:
  std::unique_ptr<inflate_state> state_;
  std::string output_;
  uint64_t offset_ = 0;
};

}  // namespace km
