// Packs files into a ZIP file on several threads, in constant memory.
#pragma once

#include "base/zip_writer.hpp"

namespace km {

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
