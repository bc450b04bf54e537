// A 64-bit little-endian ELF library or program as the dynamic loader sees it. Only the program
// headers and what they point to are read, so a stripped file gives the same answers.
#pragma once

#include "base/files.hpp"

namespace km {

struct ElfSymbol {
  std::string name;
  std::string version;  // such as GLIBCXX_3.4.21, or empty
  bool weak = false;
  bool hidden_version = false;  // not the default version of this name
  unsigned type = 0;            // STT_*
  uint64_t size = 0;
};

// The loader demands each of these, whether or not a symbol has that version.
struct VersionNeed {
  std::string library;
  std::string version;
};

struct ElfLibrary {
  unsigned machine = 0;  // EM_*
  bool program = false;  // it names an interpreter, or has a fixed address
  std::string soname;
  Strings needed;
  Strings search_path;          // DT_RUNPATH, else DT_RPATH
  bool inherited_path = false;  // DT_RPATH, which also serves the libraries that it loads
  std::vector<VersionNeed> version_needs;
  Strings version_definitions;
  std::vector<ElfSymbol> imports;
  std::vector<ElfSymbol> exports;

  bool executable_stack = false;
  bool fast_math_startup = false;  // it has GCC's constructor that flushes subnormals to zero
  uint64_t page_size = 0;          // the largest that its segments can be mapped with, up to 64 KiB
  int x86_level = 0;               // 2 to 4 if a note demands x86-64-v2 to v4
};

// Throws an Error that names `name` if the bytes are anything else, or damaged. With `on_export`,
// the exports' names go there and are not kept.
ElfLibrary parse_elf(std::string_view bytes, const std::string& name, const Sink& on_export = {});
ElfLibrary read_elf(const fs::path& path);

// The C++ spelling, or `symbol` itself.
std::string demangle(const std::string& symbol);

// By the first `kElfStart` bytes of a file. A GPU's code is ELF too, but is data to an installer.
constexpr size_t kElfStart = 20;
bool is_cpu_elf(std::string_view start);

}  // namespace km
