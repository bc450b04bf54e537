#include "audit/binary.hpp"

#include <elf.h>
#include <sys/mman.h>

#include <unordered_map>

#include "objects/macho.hpp"
#include "objects/pe.hpp"

namespace km {
namespace {

constexpr size_t kMostNames = 64;
constexpr size_t kWindow = size_t{16} << 20;

std::string cpu_name(unsigned machine) {
  switch (machine) {
    case EM_X86_64:
      return "x86_64";
    case EM_AARCH64:
      return "aarch64";
    case EM_PPC64:
      return "ppc64le";
    case EM_RISCV:
      return "riscv64";
    default:
      return {};
  }
}

class Scanner {
 public:
  Scanner(std::string_view bytes, const std::string& path, const std::function<void()>& let_go)
      : bytes_(bytes), let_go_(let_go), binary_{.path = path, .size = bytes.size()} {}

  Binary run() {
    bytes_.starts_with("MZ") ? scan_pe() : is_macho(bytes_) ? scan_macho() : scan_elf();
    std::ranges::sort(binary_.export_hashes);
    return std::move(binary_);
  }

 private:
  void add_export(std::string_view name) {
    binary_.export_hashes.push_back(std::hash<std::string_view>()(name));
    for (const std::string_view prefix : {"PyInit_", "PyModExport_"}) {
      if (name.starts_with(prefix) && binary_.modules.size() < kMostNames)
        binary_.modules.emplace_back(name.substr(prefix.size(), 255));
    }
  }

  void scan_pe() {
    PeFile file = parse_pe(bytes_, binary_.path);
    binary_.os = "windows";
    binary_.cpu = file.cpu;
    binary_.elf.program = file.program;
    for (PeImport& from : file.imports) {
      if (!from.delayed) binary_.elf.needed.push_back(from.dll);
      for (std::string& name : from.names)
        binary_.imports.push_back({std::move(name), from.dll, "", from.delayed});
    }
    for (const std::string& name : file.exports) add_export(name);
    for (const PeSection& section : file.sections) {
      if (section.name == ".nv_fatb") add_fatbins(section.data, true);
    }
  }

  // In ELF's terms, so that the checks of linkage apply.
  void scan_macho() {
    MachO file = parse_macho(bytes_, binary_.path);
    binary_.os = "darwin";
    binary_.cpu = file.cpu;
    binary_.min_macos = file.min_os;
    ElfLibrary& elf = binary_.elf;
    elf.program = file.program;
    elf.inherited_path = true;
    for (const std::string& name : file.needed) {
      if (starts_with_any(name, {"/usr/lib/", "/System/Library/"})) continue;
      const fs::path path = name;
      elf.needed.push_back(name.starts_with('@') ? path.filename().string() : name);
      if (name.starts_with("@loader_path/")) file.search_path.push_back(path.parent_path());
    }
    for (const std::string& folder : file.search_path) {
      elf.search_path.push_back(replace_all(replace_all(folder, "@loader_path", "$ORIGIN"),
                                            "@executable_path", "$ORIGIN"));
    }
    for (MachImport& import : file.imports)
      binary_.imports.push_back({.name = std::move(import.name), .weak = import.weak});
    for (const std::string& name : file.exports) add_export(name);
  }

  void scan_elf() {
    ElfLibrary& elf = binary_.elf;
    elf = parse_elf(bytes_, binary_.path, [&](std::string_view name) { add_export(name); });
    binary_.os = "linux";
    binary_.cpu = cpu_name(elf.machine);
    std::unordered_map<std::string_view, std::string_view> sources;
    for (const VersionNeed& need : elf.version_needs) sources[need.version] = need.library;
    for (ElfSymbol& symbol : std::exchange(elf.imports, {})) {
      const auto source = sources.find(symbol.version);
      // A file name is at most this long; a hostile one must not be copied for every symbol.
      const std::string library(source == sources.end() ? "" : source->second.substr(0, 255));
      binary_.imports.push_back(
          {std::move(symbol.name), library, std::move(symbol.version), symbol.weak});
    }
    let_go_();
    if (ByteReader("").at<Elf64_Ehdr>(bytes_, 0).e_shoff == 0) return search_for_fatbins();
    const ElfFile file(bytes_, binary_.path, "shared library");
    for (const char* name : {"__nv_relfatbin", ".nv_fatbin"}) {
      if (const auto* section = file.find(name)) add_fatbins(section->data, name[0] == '.');
    }
    if (const auto* names = file.find(".strtab"); names != nullptr && !binary_.modules.empty())
      find_op_namespaces(names->data);
  }

  void add_fatbins(std::string_view bytes, bool loaded) {
    for_each_fatbin(bytes, binary_.path, [&](const Fatbin& fatbin) {
      binary_.device.add(fatbin, loaded);
      for (const FatbinEntry& entry : fatbin) passed_ += entry.stored.size();
      if (passed_ < kWindow) return;
      passed_ = 0;
      let_go_();
    });
  }

  void search_for_fatbins() {
    for (std::string_view rest = bytes_; !rest.empty();) {
      const std::string_view found = find_fatbin(rest, kWindow);
      add_fatbins(found, true);
      const size_t end = found.empty() ? kWindow : found.data() - rest.data() + found.size();
      rest.remove_prefix(std::min(end, rest.size()));
      if (found.empty() || end > kWindow / 16) let_go_();
    }
  }

  // Torch's macros make a static object that is named after the namespace.
  void find_op_namespaces(std::string_view names) {
    constexpr std::string_view kDefinition = "TORCH_LIBRARY_static_init_";
    constexpr std::string_view kFragment = "TORCH_LIBRARY_FRAGMENT_static_init_";
    for (size_t start = 0; start < names.size(); start += kWindow, let_go_()) {
      const std::string_view window = names.substr(start, kWindow + kFragment.size());
      for (const std::string_view marker : {kDefinition, kFragment}) {
        for (size_t at = 0; (at = window.find(marker, at)) != std::string_view::npos;) {
          std::string_view name = names.substr(start + (at += marker.size()), 255);
          name = name.substr(0, name.find_first_of(std::string_view("\0.", 2)));
          if (marker == kFragment) name = name.substr(0, name.rfind('_'));
          // In a namespace, the mangled name goes on.
          if (name.ends_with('E')) name.remove_suffix(1);
          if (binary_.op_namespaces.size() < kMostNames)
            append_new(binary_.op_namespaces, {std::string(name)});
        }
      }
    }
  }

  std::string_view bytes_;
  const std::function<void()>& let_go_;
  Binary binary_;
  size_t passed_ = 0;
};

}  // namespace

bool Binary::exports(std::string_view symbol) const {
  return std::ranges::binary_search(export_hashes, std::hash<std::string_view>()(symbol));
}

bool is_named_as_library(const fs::path& path) {
  return is_one_of(path.extension().native(), {".so", ".pyd", ".dll", ".dylib"});
}

bool is_binary(std::string_view start, std::string_view path) {
  // A target's `output` keeps its name on Windows.
  if (start.starts_with("MZ"))
    return is_one_of(lower(fs::path(path).extension().native()), {".dll", ".pyd", ".exe", ".so"});
  if (is_macho(start)) return true;
  if (!start.starts_with(ELFMAG) || path.ends_with(".debug")) return false;
  if (start.size() < sizeof(Elf64_Ehdr)) return true;  // cut short, as the parser will say
  const auto header = ByteReader("").at<Elf64_Ehdr>(start, 0);
  return header.e_ident[EI_CLASS] == ELFCLASS64 && !cpu_name(header.e_machine).empty() &&
         (header.e_type == ET_DYN || header.e_type == ET_EXEC);
}

Binary scan_binary(std::string_view bytes, const std::string& path,
                   const std::function<void()>& let_go) {
  return Scanner(bytes, path, let_go).run();
}

Binary scan_binary_file(const fs::path& file, const std::string& path) {
  const MappedFile mapped(file);
  const std::string_view bytes = mapped.bytes();
  // Mapped pages count as ours until we say that we are done with them.
  return scan_binary(
      bytes, path, [&] { madvise(const_cast<char*>(bytes.data()), bytes.size(), MADV_DONTNEED); });
}

}  // namespace km
