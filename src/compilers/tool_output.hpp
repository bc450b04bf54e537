// Readers for what GCC and GNU ld print.
#pragma once

#include "base/text.hpp"

namespace km {

// The prerequisites of the first rule of a `-MD` file.
Strings parse_depfile(std::string_view text);

// Takes the include search list that `-Wp,-v` prints out of `log`. Folders that do not exist are
// kept, since they may later. Nothing if the log has no complete list.
std::optional<Strings> take_search_list(std::string& log);

// One file's use of a symbol from a static library.
struct ArchiveUse {
  std::string archive;  // its file name
  std::string member;
  std::string wanted_by;
  std::string symbol;
};
// Reads a map written with `--cref --no-demangle`.
std::vector<ArchiveUse> parse_link_map(std::string_view text);

}  // namespace km
