#include "engine/diagnostics.hpp"

#include "base/utf8.hpp"

namespace km {

std::string first_error(std::string_view log) {
  constexpr size_t kLongest = 300;
  const auto all = lines(trim(log));
  // The assembler writes the latter.
  const auto found =
      std::ranges::find_if(all, [](auto line) { return has_any(line, {"error", "Error: "}); });
  return std::string(cut_utf8(found != all.end() ? *found : trim(log), kLongest));
}

std::vector<std::string_view> log_messages(std::string_view log) {
  std::vector<std::string_view> all;
  while (!log.empty()) {
    const size_t end = std::min(log.find("\n\n"), log.size());
    all.push_back(log.substr(0, end));
    log.remove_prefix(std::min(end + 2, log.size()));
  }
  return all;
}

std::string DiagnosticFilter::fresh(std::string_view log) {
  std::string result;
  for (const std::string_view paragraph : log_messages(log)) {
    // Notes and include chains differ between Torch versions, so only the headlines are compared.
    Strings headlines;
    for (const std::string_view line : lines(paragraph)) {
      if (has_any(line, {"error", "warning"})) headlines.emplace_back(line);
    }
    if (headlines.empty()) headlines.emplace_back(trim(paragraph));
    const size_t before = seen_.size();
    seen_.insert(headlines.begin(), headlines.end());
    if (seen_.size() > before && !trim(paragraph).empty()) result.append(paragraph).append("\n\n");
  }
  return std::string(trim(result));
}

}  // namespace km
