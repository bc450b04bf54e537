#include "pypack/pep440.hpp"

#include <tuple>

namespace km {
namespace {

constexpr std::string_view kDigits = "0123456789";

bool is_number(std::string_view text) { return text.find_first_not_of(kDigits) == text.npos; }

// Takes the parts of a lower-case version from its front.
struct VersionText {
  std::string_view rest;

  bool take(std::string_view word) {
    if (!rest.starts_with(word)) return false;
    rest.remove_prefix(word.size());
    return true;
  }

  void skip_separator() { take(".") || take("-") || take("_"); }

  // Takes nothing unless there is a number after `prefix`.
  std::optional<uint64_t> number(std::string_view prefix = "") {
    if (!rest.starts_with(prefix)) return std::nullopt;
    const size_t end = std::min(rest.find_first_not_of(kDigits, prefix.size()), rest.size());
    const auto value = parse_number(rest.substr(prefix.size(), end - prefix.size()));
    if (value) rest.remove_prefix(end);
    return value;
  }

  // As in "-rc.1": both separators and the number are optional.
  std::optional<uint64_t> suffix(std::initializer_list<std::string_view> spellings) {
    VersionText ahead = *this;
    ahead.skip_separator();
    const auto taken = [&](std::string_view word) { return ahead.take(word); };
    if (std::none_of(spellings.begin(), spellings.end(), taken)) return std::nullopt;
    ahead.skip_separator();
    *this = ahead;
    return number().value_or(0);
  }
};

uint64_t part(const PyVersion& version, size_t index) {
  return index < version.release.size() ? version.release[index] : 0;
}

// The epoch and the first `count` numbers.
std::weak_ordering compare_start(const PyVersion& a, const PyVersion& b, size_t count) {
  if (a.epoch != b.epoch) return a.epoch <=> b.epoch;
  for (size_t i = 0; i < count; ++i) {
    if (part(a, i) != part(b, i)) return part(a, i) <=> part(b, i);
  }
  return std::weak_ordering::equivalent;
}

// Within one release: dev, a, b, rc, final, post.
auto suffix_key(const PyVersion& v) {
  const int stage = v.pre ? v.pre->kind[0] : v.dev && !v.post ? 0 : 'z';
  return std::tuple(stage, v.pre ? v.pre->number : 0, v.post, !v.dev, v.dev);
}

// A number, which may be too long for any integer, sorts by value and above text.
auto local_key(const std::string& label) {
  std::vector<std::pair<size_t, std::string>> key;
  for (const std::string& segment : split(label, ".")) {
    key.emplace_back(is_number(segment) ? segment.size() : 0, segment);
  }
  return key;
}

// `<1.0` leaves out 1.0's own pre-releases.
bool is_below(const PyVersion& version, PyVersion bound) {
  if (!bound.is_prerelease()) bound.dev = 0;
  return version < bound;
}

// `>1.0` leaves out 1.0's own post-releases and local versions.
bool is_above(PyVersion version, const PyVersion& bound) {
  version.local.clear();
  if (version.post && !bound.post && !bound.dev) version.post = version.dev = std::nullopt;
  return version > bound;
}

}  // namespace

std::optional<std::string> normalise_local_version(std::string_view label) {
  Strings segments{""};
  for (const char c : lower(label)) {
    if (c == '.' || c == '-' || c == '_') {
      segments.emplace_back();
    } else if (is_word_char(c)) {
      segments.back() += c;
    } else {
      return std::nullopt;
    }
  }
  for (std::string& segment : segments) {
    if (segment.empty()) return std::nullopt;
    if (!is_number(segment)) continue;
    segment.erase(0, std::min(segment.find_first_not_of('0'), segment.size() - 1));
  }
  return join(segments, ".");
}

std::optional<PyVersion> PyVersion::parse(std::string_view written) {
  const std::string lowered = lower(trim(written));
  VersionText text{lowered};
  PyVersion version;
  text.take("v");
  auto number = text.number();
  if (number && text.take("!")) {
    version.epoch = *number;
    number = text.number();
  }
  if (!number) return std::nullopt;
  for (; number; number = text.number(".")) version.release.push_back(*number);
  if ((number = text.suffix({"alpha", "a"}))) {
    version.pre = {"a", *number};
  } else if ((number = text.suffix({"beta", "b"}))) {
    version.pre = {"b", *number};
  } else if ((number = text.suffix({"preview", "pre", "c", "rc"}))) {
    version.pre = {"rc", *number};
  }
  version.post = text.number("-");
  if (!version.post) version.post = text.suffix({"post", "rev", "r"});
  version.dev = text.suffix({"dev"});
  if (text.rest.empty()) return version;
  const auto local = text.take("+") ? normalise_local_version(text.rest) : std::nullopt;
  if (!local) return std::nullopt;
  version.local = *local;
  return version;
}

std::string PyVersion::str() const {
  Strings numbers;
  for (const uint64_t number : release) numbers.push_back(std::to_string(number));
  std::string text = (epoch != 0 ? fmt::format("{}!", epoch) : "") + join(numbers, ".");
  if (pre) text += fmt::format("{}{}", pre->kind, pre->number);
  if (post) text += fmt::format(".post{}", *post);
  if (dev) text += fmt::format(".dev{}", *dev);
  return local.empty() ? text : text + "+" + local;
}

PyVersion PyVersion::without_local() const { return {epoch, release, pre, post, dev}; }

std::weak_ordering PyVersion::operator<=>(const PyVersion& other) const {
  const auto order = compare_start(*this, other, std::max(release.size(), other.release.size()));
  if (std::is_neq(order)) return order;
  if (suffix_key(*this) != suffix_key(other)) return suffix_key(*this) <=> suffix_key(other);
  return local_key(local) <=> local_key(other.local);
}

std::optional<Specifier> Specifier::parse(std::string_view written) {
  VersionText text{trim(written)};
  Specifier specifier;
  for (const char* op : {"===", "==", "!=", "<=", ">=", "~=", "<", ">"}) {
    if (specifier.op.empty() && text.take(op)) specifier.op = op;
  }
  specifier.text = trim(text.rest);
  if (specifier.op.empty() || specifier.text.empty() ||
      specifier.text.find_first_of(" \t\r\n;)") != std::string::npos) {
    return std::nullopt;
  }
  if (specifier.op == "===") return specifier;
  const bool wildcard = specifier.text.ends_with(".*");
  const auto version =
      PyVersion::parse(specifier.text.substr(0, specifier.text.size() - (wildcard ? 2 : 0)));
  if (!version) return std::nullopt;
  const bool has_local = !version->local.empty();
  if (wildcard && (version->is_prerelease() || version->post || has_local)) return std::nullopt;
  if ((wildcard || has_local) && !is_one_of(specifier.op, {"==", "!="})) return std::nullopt;
  if (specifier.op == "~=" && version->release.size() < 2) return std::nullopt;
  return specifier;
}

bool Specifier::contains(const PyVersion& version) const {
  if (op == "===") return lower(text) == version.str();
  const bool wildcard = text.ends_with(".*");
  const PyVersion bound =
      PyVersion::parse(wildcard ? text.substr(0, text.size() - 2) : text).value();
  const PyVersion candidate = bound.local.empty() ? version.without_local() : version;
  const auto starts_alike = [&](size_t count) {
    return std::is_eq(compare_start(candidate, bound, count));
  };
  if (op == "<") return is_below(candidate, bound);
  if (op == ">") return is_above(candidate, bound);
  if (op == "<=") return candidate <= bound;
  if (op == ">=") return candidate >= bound;
  if (op == "~=") return candidate >= bound && starts_alike(bound.release.size() - 1);
  return (wildcard ? starts_alike(bound.release.size()) : candidate == bound) == (op == "==");
}

std::optional<SpecifierSet> SpecifierSet::parse(std::string_view text) {
  SpecifierSet set;
  for (const std::string& piece : split(text, ",")) {
    if (trim(piece).empty()) continue;
    const auto specifier = Specifier::parse(piece);
    if (!specifier) return std::nullopt;
    set.specifiers.push_back(*specifier);
  }
  return set;
}

std::string SpecifierSet::str() const {
  Strings texts;
  for (const Specifier& specifier : specifiers) texts.push_back(specifier.str());
  return join(texts, ",");
}

bool SpecifierSet::contains(const PyVersion& version) const {
  return std::all_of(specifiers.begin(), specifiers.end(),
                     [&](const Specifier& specifier) { return specifier.contains(version); });
}

bool SpecifierSet::admits(const Version& version) const {
  constexpr int kLastPatch = 40;
  const auto holds = [&](const std::string& text) {
    return contains(PyVersion::parse(text).value());
  };
  if (version.size() > 2) return holds(version.str());
  for (int patch = 0; patch <= kLastPatch; ++patch) {
    if (holds(fmt::format("{}.{}", version.str(), patch))) return true;
  }
  return false;
}

}  // namespace km
