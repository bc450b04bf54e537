// A cubin is an ELF file with a section ".text.NAME" for each kernel.
#include <elf.h>
#include <stddef.h>
#include <string.h>

// `bytes` is a whole cubin from NVRTC, or something that is plainly none.
int cubin_has_kernel(const char* bytes, size_t size, const char* name) {
  const Elf64_Ehdr* header = (const Elf64_Ehdr*)bytes;
  if (size < sizeof *header || memcmp(bytes, ELFMAG, SELFMAG) != 0) return 0;
  const Elf64_Shdr* sections = (const Elf64_Shdr*)(bytes + header->e_shoff);
  const char* names = bytes + sections[header->e_shstrndx].sh_offset;
  for (int i = 0; i < header->e_shnum; ++i) {
    const char* section = names + sections[i].sh_name;
    if (strncmp(section, ".text.", 6) == 0 && strcmp(section + 6, name) == 0) return 1;
  }
  return 0;
}
