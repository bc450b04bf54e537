#pragma once

#include <span>
#include <string_view>

namespace km {

// A file of data/, compiled into the binary.
struct EmbeddedFile {
  std::string_view path;
  std::string_view text;
};

std::span<const EmbeddedFile> embedded_files();
std::string_view embedded(std::string_view path);
std::string_view program_version();

}  // namespace km
