// Inflates one long deflate stream on several threads, in constant memory.
#pragma once

#include "base/inflater.hpp"

namespace km {

struct DeflateStream {
  uint64_t packed_size = 0;
  uint64_t size = 0;  // as declared; it only decides how the work is divided
  // Called on any thread, and only for bytes within the stream.
  std::function<void(uint64_t offset, char* to, size_t count)> read;
};

struct InflatedAhead {
  Inflater::Status status = Inflater::Status::needs_input;
  uint64_t ahead = 0;  // bytes of the output that the other threads made
};

// Gives `take`, on this thread, what one Inflater would. It costs two to three times the CPU time.
InflatedAhead inflate_ahead(const DeflateStream& stream, unsigned threads,
                            const Inflater::Take& take);

}  // namespace km
