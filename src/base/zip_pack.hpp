// Packs files into a ZIP file on several threads, in constant memory.
#pragma once

#include <memory>

#include "base/text.hpp"
#include "base/zip_writer.hpp"

struct libdeflate_compressor;

namespace km {

// Deflates a file in independent chunks, whose results join into one stream.
// For one thread. The result depends on the bytes and on the libraries' versions, not on the CPU.
class ChunkDeflater {
 public:
  ChunkDeflater();
  // `last` ends the stream.
  std::string deflate(std::string_view chunk, bool last);

 private:
  bool is_incompressible(std::string_view chunk);
  std::string_view compress(std::string_view bytes);

  std::unique_ptr<libdeflate_compressor, void (*)(libdeflate_compressor*)> compressor_;
  std::string buffer_;
};

// A chunk of the stream that is not compressed at all.
std::string stored_blocks(std::string_view chunk, bool last);

struct ZipEntry {
  std::string name;  // within the archive; a folder's ends with a slash
  fs::path source;   // if empty, `text` is the content
  std::string text;
  bool executable = false;
};

struct PackOptions {
  uint32_t modified = dos_time(0);
  unsigned threads = 1;
  // If the entries hold more than `ratio_from` bytes, just enough is left uncompressed that they
  // are at most `max_ratio` times as large as the archive.
  uint64_t ratio_from = UINT64_MAX;
  uint64_t max_ratio = 1;
};

// In the given order, with the same bytes for any number of threads. Returns each entry's SHA-256.
Strings pack_entries(ZipWriter& zip, const std::vector<ZipEntry>& entries,
                     const PackOptions& options);

}  // namespace km
