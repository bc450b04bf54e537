#pragma once

#include "base/files.hpp"

namespace km {

// Unpacks regular files of a ZIP or tar archive. `place` maps a member's name to its path under
// `dir`, or to "" to pass it over. A path that would leave `dir` is refused. Links are
// not made: `on_link` gets the name of each, and its target from the archive's top. `on_file`
// gets each file that is made, and the time that the archive has for it, in seconds.
void unpack(const fs::path& archive, const fs::path& dir,
            const std::function<std::string(std::string_view)>& place,
            const std::function<void(const fs::path&, const fs::path&)>& on_link = {},
            const std::function<void(const fs::path&, int64_t)>& on_file = {});

struct TarEntry {
  std::string name;
  fs::path source;   // read, following links
  std::string text;  // if there is no source
  bool executable = false;
};

// A gzipped pax archive, whole or not at all. Its bytes depend only on the entries and on
// `fixed_build_time`.
void write_tar_gz(const fs::path& archive, std::vector<TarEntry> entries);

// SOURCE_DATE_EPOCH, if it is set. Throws InputError if it is no time.
std::optional<int64_t> fixed_build_time();

}  // namespace km
