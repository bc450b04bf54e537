#include "verify/code_parts.hpp"

#include "objects/elf.hpp"

namespace km {
namespace {

constexpr size_t npos = std::string_view::npos;
constexpr std::string_view kDigits = "0123456789";

// An id is `_<8 hex digits>_<n>_<file name of n characters>_<a name or its hash>`. This is the
// length of all but the last part, if `text` starts with one.
std::optional<size_t> id_stem(std::string_view text) {
  if (text.size() < 13 || text[0] != '_' || text[9] != '_') return std::nullopt;
  if (!is_hex(text.substr(1, 8))) return std::nullopt;
  const size_t name = text.find_first_not_of(kDigits, 10);
  if (name == npos || text[name] != '_') return std::nullopt;
  const auto length = parse_number(text.substr(10, name - 10));
  if (!length || *length >= text.size() - name - 1 || text[name + 1 + *length] != '_') {
    return std::nullopt;
  }
  return name + *length + 2;
}

// The shortest number that ends `text` and is at least `least`. Other digits may come before it.
std::optional<std::pair<size_t, size_t>> length_prefix(std::string_view text, size_t least) {
  for (size_t digits = 1; digits <= std::min<size_t>(text.size(), 6); ++digits) {
    const auto number = parse_number(text.substr(text.size() - digits));
    if (!number) break;
    if (*number >= least) return std::pair<size_t, size_t>{digits, *number};
  }
  return std::nullopt;
}

// Replaces `marker` and the id after it.
std::string replace_ids(std::string_view text, std::string_view marker, std::string_view by) {
  std::string result;
  for (size_t at = 0; (at = text.find(marker, at)) != npos;) {
    const auto stem = id_stem(text.substr(at + marker.size()));
    if (!stem) {
      at += marker.size();
      continue;
    }
    size_t end = at + marker.size() + *stem;
    if (const auto prefix = length_prefix(text.substr(0, at), end - at)) {
      result += fmt::format("{}{}{}", text.substr(0, at - prefix->first), by.size(), by);
      end = std::min(at + prefix->second, text.size());
    } else {
      result += fmt::format("{}{}", text.substr(0, at), by);
      while (end < text.size() && is_word_char(text[end])) ++end;
    }
    text.remove_prefix(end);
    at = 0;
  }
  return result.append(text);
}

// With -rdc, a static name becomes `__nv_static_<length of the id>_<id>_<name>`.
std::string replace_static_ids(std::string_view text) {
  constexpr std::string_view kMarker = "__nv_static_";
  std::string result;
  for (size_t at = 0; (at = text.find(kMarker)) != npos;) {
    result += text.substr(0, at + kMarker.size());
    text.remove_prefix(at + kMarker.size());
    const size_t end = text.find('_');
    const auto length = parse_number(text.substr(0, end));
    if (length && end != npos && *length < text.size() - end && id_stem(text.substr(end + 1))) {
      text.remove_prefix(end + 1 + *length);
    }
  }
  return result.append(text);
}

std::string replace_every_id(std::string_view text) {
  std::string result = replace_ids(text, "_GLOBAL__N_", "_GLOBAL__N_1");
  for (const char* marker : {"_INTERNAL", "__fatbinwrap", "__cudaRegisterLinkedBinary", "__nv"}) {
    result = replace_ids(result, marker, marker);
  }
  return replace_static_ids(result);
}

std::vector<std::string_view> contents(const CodeParts& parts, const std::string& label) {
  std::vector<std::string_view> all;
  for (auto [it, end] = parts.equal_range(label); it != end; ++it) {
    all.push_back(it->second.content);
  }
  std::ranges::sort(all);
  return all;
}

}  // namespace

Strings part_differences(const CodeParts& built, const CodeParts& reference) {
  std::map<std::pair<std::string, std::string>, const char*> found;
  const auto scan = [&](const CodeParts& these, const CodeParts& others, const char* alone) {
    std::set<std::string_view> other_symbols;
    for (const auto& [label, part] : others) other_symbols.insert(part.symbol);
    for (auto it = these.begin(); it != these.end();) {
      const auto ours = contents(these, it->first);
      const auto theirs = contents(others, it->first);
      for (size_t i = 0; i < ours.size(); ++i, ++it) {
        const CodePart& part = it->second;
        const auto count = [&](const auto& all) {
          return std::ranges::equal_range(all, std::string_view(part.content)).size();
        };
        if ((theirs.empty() && part.optional) || count(theirs) >= count(ours)) continue;
        found.try_emplace({part.noun, part.symbol},
                          other_symbols.contains(part.symbol) ? "differs" : alone);
      }
    }
  };
  scan(built, reference, "is not in the reference");
  scan(reference, built, "is missing");
  Strings differences;
  for (const auto& [name, verdict] : found) {
    differences.push_back(fmt::format("{} `{}` {}", name.first, demangle(name.second), verdict));
  }
  return differences;
}

std::string without_module_id(std::string_view text) {
  // A launch stub's name holds the kernel's mangled name, and so its length holds the id's.
  constexpr std::string_view kStub = "__device_stub_";
  const size_t at = text.find(kStub);
  if (at == npos || at == 0) return replace_every_id(text);
  const size_t digits = text.find_last_not_of(kDigits, at - 1) + 1;
  const auto length = parse_number(text.substr(digits, at - digits));
  if (!length || *length < kStub.size() || *length > text.size() - at) {
    return replace_every_id(text);
  }
  const std::string stub = replace_every_id(text.substr(at, *length));
  return fmt::format("{}{}{}{}", replace_every_id(text.substr(0, digits)), stub.size(), stub,
                     replace_every_id(text.substr(at + *length)));
}

std::string without_digits(std::string_view text) {
  std::string result(text);
  std::erase_if(result, [](char c) { return c >= '0' && c <= '9'; });
  return result;
}

}  // namespace km
