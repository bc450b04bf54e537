#include "objects/macho.hpp"

#include "objects/bytes.hpp"

namespace km {
namespace {

constexpr std::string_view kThinMagic = "\xcf\xfa\xed\xfe";
constexpr std::string_view kFatMagic = "\xca\xfe\xba\xbe";
constexpr uint32_t kMachProgram = 2;

std::string mach_cpu(uint32_t type) {
  return type == 0x0100000c ? "aarch64" : type == 0x01000007 ? "x86_64" : "";
}

class MachReader {
 public:
  explicit MachReader(const std::string& name)
      : read_(name + " is damaged, or is not a macOS library") {}

  MachO parse(std::string_view bytes) {
    if (!bytes.starts_with(kFatMagic)) return parse_thin(bytes);
    const auto big_endian = [&](uint64_t at) {
      return __builtin_bswap32(read_.at<uint32_t>(bytes, at));
    };
    std::string_view chosen;
    Strings cpus;
    for (uint64_t i = 0; i < big_endian(4); ++i) {
      const uint64_t entry = 8 + i * 20;
      const std::string cpu = mach_cpu(big_endian(entry));
      if (cpu.empty()) continue;
      append_new(cpus, {cpu});
      if (chosen.empty() || cpu == "aarch64")
        chosen = read_.slice(bytes, big_endian(entry + 8), big_endian(entry + 12));
    }
    if (cpus.empty()) return {};
    MachO file = parse_thin(chosen);
    if (cpus.size() > 1) file.cpu = "universal2";
    return file;
  }

 private:
  uint32_t word(std::string_view data, uint64_t at) const { return read_.at<uint32_t>(data, at); }

  MachO parse_thin(std::string_view bytes) {
    if (!bytes.starts_with(kThinMagic)) read_.fail();
    file_.cpu = mach_cpu(word(bytes, 4));
    file_.program = word(bytes, 12) == kMachProgram;
    std::string_view commands = read_.slice(bytes, 32, word(bytes, 20));
    for (uint32_t left = word(bytes, 16); left > 0; --left) {
      const std::string_view command = read_.slice(commands, 0, word(commands, 4));
      if (command.size() < 8) read_.fail();
      read_command(bytes, command);
      commands.remove_prefix(command.size());
    }
    return std::move(file_);
  }

  void read_command(std::string_view bytes, std::string_view command) {
    const auto text = [&] { return std::string(read_.string(command, word(command, 8))); };
    const auto version = [&](uint64_t at) {
      const uint32_t packed = word(command, at);
      return Version(static_cast<int>(packed >> 16), static_cast<int>(packed >> 8 & 0xff));
    };
    switch (word(command, 0)) {
      case 0x2:  // LC_SYMTAB
        return read_symbols(read_.slice(bytes, word(command, 8), uint64_t{word(command, 12)} * 16),
                            read_.slice(bytes, word(command, 16), word(command, 20)));
      case 0x19:  // LC_SEGMENT_64, which shows a file that is cut short
        read_.slice(bytes, read_.at<uint64_t>(command, 40), read_.at<uint64_t>(command, 48));
        break;
      case 0xc:         // LC_LOAD_DYLIB
      case 0x8000001f:  // LC_REEXPORT_DYLIB
        return file_.needed.push_back(text());
      case 0x8000001c:  // LC_RPATH
        return file_.search_path.push_back(text());
      case 0x24:  // LC_VERSION_MIN_MACOSX
        file_.min_os = version(8);
        break;
      case 0x32:  // LC_BUILD_VERSION; platform 1 is macOS
        if (word(command, 8) == 1) file_.min_os = version(12);
        break;
      default:
        break;
    }
  }

  void read_symbols(std::string_view table, std::string_view names) {
    for (uint64_t at = 0; at < table.size(); at += 16) {
      const auto type = read_.at<uint8_t>(table, at + 4);
      // Only the external ones that are neither private nor for a debugger.
      if ((type & 0xf1) != 1) continue;
      std::string_view name = read_.string(names, word(table, at));
      // Many symbols may share one long name.
      if ((spent_ += name.size() + 64) > kMostBytes) read_.fail();
      if (!name.starts_with('_')) continue;
      name.remove_prefix(1);
      if ((type & 0x0e) != 0) {
        file_.exports.emplace_back(name);
      } else {
        file_.imports.push_back(
            {std::string(name), (read_.at<uint16_t>(table, at + 6) & 0x40) != 0});
      }
    }
  }

  static constexpr size_t kMostBytes = size_t{128} << 20;
  ByteReader read_;
  MachO file_;
  size_t spent_ = 0;
};

}  // namespace

bool is_macho(std::string_view start) {
  if (start.size() < 16) return false;
  const ByteReader read("");
  // A Java class starts the same, and has its version where this has its count of parts.
  if (start.starts_with(kFatMagic)) return __builtin_bswap32(read.at<uint32_t>(start, 4)) < 20;
  const auto type = read.at<uint32_t>(start, 12);
  return start.starts_with(kThinMagic) && (type == kMachProgram || type == 6 || type == 8);
}

MachO parse_macho(std::string_view bytes, const std::string& name) {
  return MachReader(name).parse(bytes);
}

}  // namespace km
