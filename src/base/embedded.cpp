#include "base/embedded.hpp"

#include <stdexcept>
#include <string>

namespace km {

std::string_view embedded(std::string_view path) {
  for (const EmbeddedFile& file : embedded_files()) {
    if (file.path == path) return file.text;
  }
  throw std::logic_error("data/" + std::string(path) + " is not embedded");
}

std::string_view program_version() { return KERNMILL_VERSION; }

}  // namespace km
