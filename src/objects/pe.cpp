#include "objects/pe.hpp"

#include "objects/bytes.hpp"

namespace km {
namespace {

constexpr uint64_t kMostNames = 1'000'000;
constexpr uint64_t kMostNameBytes = uint64_t{64} << 20;
constexpr uint16_t kPe32Plus = 0x20b;
constexpr uint16_t kDll = 0x2000;

enum Directory : uint32_t { kExports = 0, kImports = 1, kDelayedImports = 13 };

class PeReader {
 public:
  PeReader(std::string_view bytes, const std::string& name)
      : bytes_(bytes), read_(name + " is damaged, or is not a Windows library") {}

  PeFile read() {
    const uint64_t start = read_.at<uint32_t>(bytes_, 0x3c);
    if (!bytes_.starts_with("MZ") || read_.at<uint32_t>(bytes_, start) != 0x4550) read_.fail();
    const auto machine = read_.at<uint16_t>(bytes_, start + 4);
    file_.program = (read_.at<uint16_t>(bytes_, start + 22) & kDll) == 0;
    optional_ = read_.slice(bytes_, start + 24, read_.at<uint16_t>(bytes_, start + 20));
    read_sections(start + 24 + optional_.size(), read_.at<uint16_t>(bytes_, start + 6));
    if (read_.at<uint16_t>(optional_, 0) != kPe32Plus) return std::move(file_);
    file_.cpu = machine == 0x8664 ? "x86_64" : machine == 0xaa64 ? "aarch64" : "";
    read_imports();
    read_exports();
    return std::move(file_);
  }

 private:
  void read_sections(uint64_t start, uint64_t count) {
    for (uint64_t i = 0; i < count; ++i) {
      const std::string_view header = read_.slice(bytes_, start + i * 40, 40);
      const std::string_view name = header.substr(0, std::min<size_t>(header.find('\0'), 8));
      const auto stored = read_.at<uint32_t>(header, 16);
      const std::string_view data =
          stored == 0 ? "" : read_.slice(bytes_, read_.at<uint32_t>(header, 20), stored);
      file_.sections.push_back({std::string(name), data});
      addresses_.push_back(read_.at<uint32_t>(header, 12));
    }
    if (!std::ranges::is_sorted(addresses_)) read_.fail();
  }

  void read_imports() {
    const std::string_view plain = directory(kImports);
    for (uint64_t at = 0; !plain.empty() && read_.at<uint32_t>(plain, at + 12) != 0; at += 20) {
      // Some linkers write only the table that the loader overwrites.
      const auto names = read_.at<uint32_t>(plain, at);
      add_import(read_.at<uint32_t>(plain, at + 12),
                 names != 0 ? names : read_.at<uint32_t>(plain, at + 16), false);
    }
    const std::string_view delayed = directory(kDelayedImports);
    for (uint64_t at = 0; !delayed.empty() && read_.at<uint32_t>(delayed, at + 4) != 0; at += 32)
      add_import(read_.at<uint32_t>(delayed, at + 4), read_.at<uint32_t>(delayed, at + 16), true);
  }

  void add_import(uint32_t dll, uint32_t names, bool delayed) {
    PeImport import{.dll = lower(text(dll)), .delayed = delayed};
    const std::string_view table = from(names);
    for (uint64_t at = 0;; at += 8) {
      const auto entry = read_.at<uint64_t>(table, at);
      if (entry == 0) break;
      // A name follows a two-byte hint.
      import.names.push_back(entry >> 63 != 0 ? counted(fmt::format("#{}", entry & 0xffff))
                                              : text((entry & 0x7fffffff) + 2));
    }
    file_.imports.push_back(std::move(import));
  }

  void read_exports() {
    const std::string_view table = directory(kExports);
    const uint64_t count = table.empty() ? 0 : read_.at<uint32_t>(table, 24);
    if (count == 0) return;
    const std::string_view names = from(read_.at<uint32_t>(table, 32));
    for (uint64_t i = 0; i < count; ++i)
      file_.exports.push_back(text(read_.at<uint32_t>(names, i * 4)));
  }

  std::string_view directory(Directory index) const {
    if (index >= read_.at<uint32_t>(optional_, 108)) return {};
    const auto address = read_.at<uint32_t>(optional_, 112 + uint64_t{index} * 8);
    return address == 0 ? "" : from(address);
  }

  // From a relative address to the end of its section.
  std::string_view from(uint64_t address) const {
    const size_t above = std::ranges::upper_bound(addresses_, address) - addresses_.begin();
    if (above == 0) read_.fail();
    const std::string_view data = file_.sections[above - 1].data;
    if (address - addresses_[above - 1] >= data.size()) read_.fail();
    return data.substr(address - addresses_[above - 1]);
  }

  std::string text(uint64_t address) { return counted(read_.string(from(address), 0)); }

  // Tables and names can overlap, so a small file could otherwise ask for any amount of memory.
  std::string counted(std::string_view text) {
    if (++names_ > kMostNames || (text_size_ += text.size()) > kMostNameBytes) read_.fail();
    return std::string(text);
  }

  std::string_view bytes_;
  ByteReader read_;
  std::string_view optional_;
  PeFile file_;
  std::vector<uint64_t> addresses_;  // of each section
  uint64_t names_ = 0;
  uint64_t text_size_ = 0;
};

}  // namespace

PeFile parse_pe(std::string_view bytes, const std::string& name) {
  return PeReader(bytes, name).read();
}

std::string msvc_name(std::string_view symbol) {
  if (!symbol.starts_with('?')) return {};
  const bool constructor = symbol.starts_with("??0");
  const bool destructor = symbol.starts_with("??1");
  symbol.remove_prefix(constructor || destructor ? 3 : 1);
  // Innermost first. Templates and operators have a grammar of their own.
  const std::string_view path = symbol.substr(0, symbol.find("@@"));
  Strings parts = split(path, "@");
  if (has(path, "?") || parts.empty()) return {};
  std::ranges::reverse(parts);
  if (constructor || destructor) parts.push_back((destructor ? "~" : "") + parts.back());
  return join(parts, "::");
}

}  // namespace km
