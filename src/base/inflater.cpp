#include "base/inflater.hpp"

#include <isa-l/igzip_lib.h>

namespace km {
namespace {

// ISA-L only reads them.
uint8_t* isal_bytes(std::string_view bytes) {
  return reinterpret_cast<uint8_t*>(const_cast<char*>(bytes.data()));
}

}  // namespace

Inflater::Inflater(size_t piece_size) : state_(new inflate_state), output_(piece_size, '\0') {
  isal_inflate_init(state_.get());
}

Inflater::~Inflater() = default;

void Inflater::jump(uint64_t bit, char first, std::string_view window) {
  isal_inflate_init(state_.get());
  isal_inflate_set_dict(state_.get(), isal_bytes(window), window.size());
  state_->read_in = static_cast<unsigned char>(first) >> bit % 8;
  state_->read_in_length = static_cast<int32_t>(8 - bit % 8);
  offset_ = bit / 8 + 1;
}

Inflater::Status Inflater::feed(std::string_view input, const Take& take) {
  state_->next_in = isal_bytes(input);
  state_->avail_in = input.size();
  offset_ += input.size();
  while (state_->block_state != ISAL_BLOCK_FINISH) {
    const uint32_t offered = state_->avail_in;
    state_->next_out = isal_bytes(output_);
    state_->avail_out = output_.size();
    if (isal_inflate(state_.get()) != ISAL_DECOMP_OK) return Status::damaged;
    const size_t count = output_.size() - state_->avail_out;
    if (count > 0 && !take({output_.data(), count})) return Status::stopped;
    if (count == 0 && state_->avail_in == offered && state_->block_state != ISAL_BLOCK_FINISH)
      return offered == 0 ? Status::needs_input : Status::damaged;
  }
  return Status::finished;
}

// ISA-L holds back all of a block's header until it has the whole.
bool Inflater::waits_at(uint64_t bit) const {
  const uint64_t held = state_->read_in_length + uint64_t{8} * state_->tmp_in_size;
  return state_->block_state == ISAL_BLOCK_HDR && bit + held == offset_ * 8;
}

}  // namespace km
