#include "dropin/elf_marks.hpp"

#include <elf.h>
#include <fcntl.h>

#include <cstring>

namespace km {
namespace {

// Zeros past the end.
template <class T>
T struct_at(std::string_view bytes, uint64_t offset) {
  T value{};
  if (offset <= bytes.size() && bytes.size() - offset >= sizeof(T))
    std::memcpy(&value, bytes.data() + offset, sizeof(T));
  return value;
}

std::vector<Elf64_Phdr> segments_of(std::string_view bytes, uint32_t type) {
  std::vector<Elf64_Phdr> segments;
  const auto header = struct_at<Elf64_Ehdr>(bytes, 0);
  if (!bytes.starts_with(ELFMAG) || header.e_ident[EI_CLASS] != ELFCLASS64) return segments;
  for (size_t i = 0; i < header.e_phnum; ++i) {
    const auto segment = struct_at<Elf64_Phdr>(bytes, header.e_phoff + i * sizeof(Elf64_Phdr));
    if (segment.p_type == type && segment.p_offset <= bytes.size() &&
        segment.p_filesz <= bytes.size() - segment.p_offset)
      segments.push_back(segment);
  }
  return segments;
}

// From that address to the end of its segment.
std::string_view loaded_at(std::string_view bytes, uint64_t address) {
  for (const Elf64_Phdr& segment : segments_of(bytes, PT_LOAD)) {
    if (address >= segment.p_vaddr && address - segment.p_vaddr < segment.p_filesz)
      return bytes.substr(segment.p_offset, segment.p_filesz).substr(address - segment.p_vaddr);
  }
  return {};
}

}  // namespace

std::string room_for_search_path() { return "/nonexistent" + std::string(1000, '/'); }

std::string build_id_of(const fs::path& file) {
  const MappedFile mapped(file);
  const auto padded = [](uint64_t size) { return (size + 3) / 4 * 4; };
  for (const Elf64_Phdr& segment : segments_of(mapped.bytes(), PT_NOTE)) {
    const std::string_view notes = mapped.bytes().substr(segment.p_offset, segment.p_filesz);
    for (uint64_t at = 0; at < notes.size();) {
      const auto note = struct_at<Elf64_Nhdr>(notes, at);
      const uint64_t body = at + sizeof(note) + padded(note.n_namesz);
      at = body + padded(note.n_descsz);
      if (note.n_type != NT_GNU_BUILD_ID || at > notes.size()) continue;
      std::string hex;
      for (const unsigned char byte : notes.substr(body, note.n_descsz))
        hex += fmt::format("{:02x}", byte);
      return hex;
    }
  }
  return {};
}

bool set_search_path(const fs::path& file, const Strings& entries) {
  const MappedFile mapped(file);
  const std::string_view bytes = mapped.bytes();
  const std::vector<Elf64_Phdr> dynamic = segments_of(bytes, PT_DYNAMIC);
  if (dynamic.empty()) return false;
  std::vector<Elf64_Dyn> tags;
  for (size_t i = 0; i < dynamic[0].p_filesz / sizeof(Elf64_Dyn); ++i)
    tags.push_back(struct_at<Elf64_Dyn>(bytes, dynamic[0].p_offset + i * sizeof(Elf64_Dyn)));
  const auto is_path = [](const Elf64_Dyn& tag) {
    return tag.d_tag == DT_RUNPATH || tag.d_tag == DT_RPATH;
  };
  const auto path = std::ranges::find_if(tags, is_path);
  const auto names = std::ranges::find(tags, DT_STRTAB, &Elf64_Dyn::d_tag);
  if (path == tags.end() || names == tags.end()) return false;
  const std::string_view old = loaded_at(bytes, names->d_un.d_ptr + path->d_un.d_val);
  std::string text = join(entries, ":");
  // Without our mark, a symbol's name may be the end of this string.
  if (old.find('\0') == std::string::npos || text.size() > old.find('\0') ||
      !has(old.substr(0, old.find('\0')), room_for_search_path()))
    return false;
  text.resize(old.find('\0'));

  const Fd fd(open(file.c_str(), O_WRONLY | O_CLOEXEC));
  if (!fd) throw_errno("change", file);
  write_at(fd, old.data() - bytes.data(), text, file);
  if (!entries.empty()) return true;
  const size_t count = tags.size();
  std::erase_if(tags, is_path);
  tags.resize(count);
  write_at(fd, dynamic[0].p_offset,
           {reinterpret_cast<const char*>(tags.data()), count * sizeof(Elf64_Dyn)}, file);
  return true;
}

}  // namespace km
