#include "project/condition.hpp"

#include <map>

namespace km {
namespace {

const Strings& known_systems() {
  static const Strings names{"linux", "windows", "darwin"};
  return names;
}

// No toolkit has this major or minor version.
constexpr int kUnnamedCuda = 99;

// "cu129" gives 12.9, and "cu12" a release of 12 that no word names.
std::optional<Version> cuda_of_word(std::string_view word) {
  if (!word.starts_with("cu1") || word.size() < 4 || word.size() > 5) return std::nullopt;
  if (!parse_number(word.substr(2))) return std::nullopt;
  return Version(10 + (word[3] - '0'), word.size() == 5 ? word[4] - '0' : kUnnamedCuda);
}

std::string word_hint(const std::string& word, const Strings& backends, const Strings& others) {
  static const std::map<std::string, std::string> synonyms{
      {"amd64", "x86_64"}, {"x64", "x86_64"},  {"x86", "x86_64"},    {"arm64", "aarch64"},
      {"arm", "aarch64"},  {"win", "windows"}, {"win32", "windows"}, {"win64", "windows"},
      {"macos", "darwin"}, {"mac", "darwin"},  {"osx", "darwin"}};
  const std::string plain = lower(word);
  const std::string meant = synonyms.contains(plain)
                                ? synonyms.at(plain)
                                : replace_all(replace_all(plain, "cuda", "cu"), ".", "");
  if (synonyms.contains(plain) || cuda_of_word(meant))
    return fmt::format("did you mean `{}`?", meant);
  Strings words = others;
  append(words, backends);
  append(words, {"cu12", "cu13", "cu129"});
  append(words, known_cpus());
  append(words, known_systems());
  return suggest(word, words);
}

}  // namespace

bool Condition::holds(const Variant& build) const {
  const bool toolkit = build.cuda && is_one_of(compute, {fmt::format("cu{}", build.cuda->major()),
                                                         "cu" + build.cuda->compact()});
  return (toolkit || is_one_of(compute, {"", build.backend})) && is_one_of(cpu, {"", build.cpu}) &&
         is_one_of(os, {"", build.os});
}

std::string Condition::str() const {
  Strings words{compute, cpu, os};
  std::erase(words, "");
  return join(words, "-");
}

Condition read_condition(const Value& entry, const Strings& backends, const Strings& other_keys) {
  Condition condition;
  const Strings words = split(replace_all(entry.key(), "x86-64", "x86"), "-");
  for (const std::string& word : words.empty() ? Strings{""} : words) {
    std::string* part = contains(backends, word) || cuda_of_word(word) ? &condition.compute
                        : contains(known_cpus(), word)                 ? &condition.cpu
                        : contains(known_systems(), word)              ? &condition.os
                                                                       : nullptr;
    if (part == nullptr) {
      entry.fail(words.size() > 1 ? fmt::format("has the unknown word \"{}\"", word)
                                  : "is not a known key",
                 word_hint(word, backends, other_keys));
    }
    if (!part->empty()) {
      entry.fail(fmt::format("has both {} and {}", *part, word),
                 "all words of a condition must hold, so give each its own key");
    }
    *part = word;
  }
  return condition;
}

std::vector<Variant> sample_builds(const std::vector<Condition>& conditions) {
  std::vector<std::optional<Version>> toolkits;
  for (const Condition& condition : conditions) {
    if (const auto cuda = cuda_of_word(condition.compute)) append_new(toolkits, {cuda});
  }
  append(toolkits, {Version(kUnnamedCuda, 0), std::nullopt});
  std::vector<Variant> builds;
  for (const std::string& os : known_systems()) {
    for (const std::string& cpu : known_cpus()) {
      for (const auto& cuda : toolkits)
        builds.push_back({.backend = cuda ? "cuda" : "cpu", .cuda = cuda, .cpu = cpu, .os = os});
    }
  }
  return builds;
}

}  // namespace km
