#include "publish/destination.hpp"

#include "base/error.hpp"

namespace km {

void refuse_to_replace(const std::string& place, const Strings& names) {
  if (names.empty()) return;
  throw Error(fmt::format("{} already has different bytes under {}:\n  {}", place,
                          names.size() == 1 ? "this name" : "these names", join(names, "\n  ")),
              "give the release a new version, or pass --clobber, which breaks every lock file "
              "that holds the earlier hash");
}

}  // namespace km
