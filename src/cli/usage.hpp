// A command's grammar as plain values, and its two renderings: `--help` and docs/reference.md.
#pragma once

#include "base/text.hpp"

namespace km::cli {

struct ArgumentUsage {
  std::string form;  // "-j, --jobs N" or "DIR..."
  std::string help;
  bool positional = false;
  bool required = false;
  Strings excludes;
};

struct Usage {
  std::string name;  // "kernmill cache trim"
  Strings aliases;
  std::string help;
  std::string footer;
  std::vector<ArgumentUsage> arguments;
  std::vector<Usage> commands;
};

std::string help_text(const Usage& usage);
// Markdown, for every command under `program`, less the last line feed.
std::string reference_page(const Usage& program, const std::string& opening);

}  // namespace km::cli
