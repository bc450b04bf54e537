#include "loader/api/python_shim.hpp"

#include <dlfcn.h>
#include <elf.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdio>
#include <stdexcept>

namespace km::loader {
namespace {

constexpr const char* kNoPython =
    "the kernel called Python's C API, and this process has no Python";

thread_local bool t_is_opening = false;

[[noreturn]] void python_was_called() {
  if (!t_is_opening) throw std::runtime_error(kNoPython);
  // An exception cannot pass through the dynamic loader.
  std::fprintf(stderr, "libkernmill: while it was being loaded, %s\n", kNoPython);
  std::abort();
}

int python_is_not_running() { return 0; }

// An import does not say whether it is data, but CPython's names do.
uint64_t stand_in_for(std::string_view name) {
  alignas(64) static std::array<char, 1024> object{};
  if (is_one_of(name, {"Py_IsInitialized", "PyGILState_Check"}))
    return reinterpret_cast<uint64_t>(&python_is_not_running);
  const bool is_data = starts_with_any(name, {"PyExc_", "_PyRuntime", "Py_Version"}) ||
                       (name.ends_with("_Type") && name != "PyObject_Type") ||
                       name.ends_with("Struct") || name == "_Py_EllipsisObject";
  return is_data ? reinterpret_cast<uint64_t>(object.data())
                 : reinterpret_cast<uint64_t>(&python_was_called);
}

template <class T>
uint64_t put(std::string& image, const std::vector<T>& items) {
  image.resize((image.size() + 7) / 8 * 8);
  const uint64_t offset = image.size();
  image.append(reinterpret_cast<const char*>(items.data()), items.size() * sizeof(T));
  return offset;
}

// One segment and no code: the symbols are absolute, with addresses in this process.
std::string shim_image(const std::string& needed, const Strings& names, unsigned machine) {
  std::string text = '\0' + needed + '\0';
  std::vector<Elf64_Sym> symbols(1);
  // A hash table of one bucket, whose chain goes down through all symbols.
  const auto count = static_cast<uint32_t>(names.size());
  std::vector<uint32_t> hash{1, count + 1, count, 0};
  for (const std::string& name : names) {
    hash.push_back(static_cast<uint32_t>(symbols.size() - 1));
    symbols.push_back({static_cast<uint32_t>(text.size()), ELF64_ST_INFO(STB_GLOBAL, STT_NOTYPE), 0,
                       SHN_ABS, stand_in_for(name), 0});
    text += name + '\0';
  }
  constexpr uint16_t kSegments = 3;
  std::string image(sizeof(Elf64_Ehdr) + kSegments * sizeof(Elf64_Phdr), '\0');
  const std::vector<Elf64_Dyn> dynamic{
      {DT_NEEDED, {1}},
      {DT_HASH, {put(image, hash)}},
      {DT_SYMTAB, {put(image, symbols)}},
      {DT_SYMENT, {sizeof(Elf64_Sym)}},
      {DT_STRTAB, {put(image, std::vector(text.begin(), text.end()))}},
      {DT_STRSZ, {text.size()}},
      {DT_NULL, {0}}};
  const uint64_t at = put(image, dynamic);
  const uint64_t size = image.size();
  const auto page = static_cast<uint64_t>(sysconf(_SC_PAGESIZE));
  std::string head;
  put<Elf64_Ehdr>(
      head, {{.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
              .e_type = ET_DYN,
              .e_machine = static_cast<uint16_t>(machine),
              .e_version = EV_CURRENT,
              .e_phoff = sizeof(Elf64_Ehdr),
              .e_ehsize = sizeof(Elf64_Ehdr),
              .e_phentsize = sizeof(Elf64_Phdr),
              .e_phnum = kSegments}});
  put<Elf64_Phdr>(head, {{PT_LOAD, PF_R | PF_W, 0, 0, 0, size, size, page},
                         {PT_DYNAMIC, PF_R | PF_W, at, at, at, size - at, size - at, 8},
                         {PT_GNU_STACK, PF_R | PF_W, 0, 0, 0, 0, 0, 16}});
  return image.replace(0, head.size(), head);
}

}  // namespace

void* open_without_python(const std::string& path, const ElfLibrary& elf) {
  Strings missing;
  for (const ElfSymbol& symbol : elf.imports) {
    if (starts_with_any(symbol.name, {"Py", "_Py"}) && !symbol.weak &&
        dlsym(RTLD_DEFAULT, symbol.name.c_str()) == nullptr)
      missing.push_back(symbol.name);
  }
  if (missing.empty()) return dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);

  const std::string image = shim_image(path, missing, elf.machine);
  Fd file(memfd_create("kernmill-python-shim", MFD_CLOEXEC));
  // Not through /proc/self, which a debugger would take for its own.
  std::error_code no_proc;
  const fs::path name = fs::canonical("/proc/self", no_proc) / "fd" / std::to_string(file.get());
  if (!file || no_proc || write(file.get(), image.data(), image.size()) != std::ssize(image))
    return dlopen(path.c_str(), RTLD_LAZY | RTLD_LOCAL);
  t_is_opening = true;
  const void* shim = dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL);
  t_is_opening = false;
  if (shim == nullptr) return nullptr;
  // The dynamic loader knows the shim by that name, so its number must not come up again.
  static auto& kept = *new std::vector<Fd>();
  kept.push_back(std::move(file));
  return dlopen(path.c_str(), RTLD_NOW | RTLD_NOLOAD);
}

}  // namespace km::loader
