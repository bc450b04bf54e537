#include "publish/workflow_signature.hpp"

#include "base/hash.hpp"

namespace km {
namespace {

constexpr std::string_view kSignature = "# kernmill-workflow 1 ";

std::string workflow_digest(std::string_view text) { return sha256(text).substr(0, 16); }

}  // namespace

std::string sign_workflow(const std::string& text, const Strings& command) {
  Strings words;
  for (const std::string& word : command) {
    const bool plain =
        std::ranges::all_of(word, [](char c) { return is_word_char(c) || has("-=./,", {&c, 1}); });
    words.push_back(plain ? word : "'" + replace_all(word, "'", R"('\'')") + "'");
  }
  const std::string rest = fmt::format(
      "# Written by: {}\n# Run that in the repository's root to renew it; it refuses once you have "
      "edited this file.\n{}",
      join(words, " "), text);
  return fmt::format("{}{}\n{}", kSignature, workflow_digest(rest), rest);
}

bool is_untouched_workflow(std::string_view text) {
  const size_t end = text.find('\n');
  return end != std::string_view::npos &&
         text.substr(0, end) == std::string(kSignature) + workflow_digest(text.substr(end + 1));
}

Strings workflow_flags(std::string_view text) {
  const auto rows = lines(text);
  if (rows.size() < 2 || !text.starts_with(kSignature)) return {};
  Strings names;
  for (const std::string& word : split(rows[1], " '")) {
    if (word.starts_with("--")) names.push_back(word.substr(0, word.find('=')));
  }
  return names;
}

}  // namespace km
