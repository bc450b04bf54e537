// NVIDIA's container of device code. The layout is not documented; this is what fatbinary writes:
//
//   container:  u32 magic, u16 version, u16 header size, u64 size of its entries
//   entry:      u16 kind at 0, u32 header size at 4, u64 padded size at 8, u32 packed size at 16,
//               u16 minor and major version at 24, u32 arch at 28, u64 flags at 40,
//               u64 unpacked size at 56; then the payload
//
// An object holds one container, and a library one for each of its objects.
#pragma once

#include <functional>

#include "formats/arch.hpp"
#include "formats/version.hpp"
#include "objects/elf_file.hpp"

namespace km {

struct FatbinEntry {
  enum class Kind { ptx, cubin, other };  // LTO code is `other`
  enum class Packing { none, lz4, zstd };

  Kind kind = Kind::other;
  Arch arch;  // `ptx` is never set
  Packing packing = Packing::none;
  std::string_view stored;  // a view of the bytes given
  uint64_t size = 0;        // once unpacked
  Version ptx_version;

  // "sm_90a", "compute_90a" or "lto_90a".
  std::string name() const;
  // Throws an Error if it is damaged.
  std::string payload() const;
};

using Fatbin = std::vector<FatbinEntry>;

// Visits each container in `bytes`. Unpacks nothing. Damage throws an Error.
void for_each_fatbin(std::string_view bytes, const std::string& name,
                     const std::function<void(const Fatbin&)>& visit);
// The first container that starts within `search` bytes, or nothing: for a file with no sections.
std::string_view find_fatbin(std::string_view bytes, size_t search);
// The entries of every container.
std::vector<FatbinEntry> parse_fatbin(std::string_view bytes, const std::string& name);

// Whether an ELF section of this name holds containers.
bool is_fatbin_section(std::string_view name);
std::vector<FatbinEntry> fatbin_entries(const ElfFile& elf, const std::string& name);

}  // namespace km
