#include "publish/simple_page.hpp"

#include <array>

#include "base/http.hpp"

namespace km {
namespace {

constexpr std::string_view kBlanks = " \t\r\n";
// `&` comes first, to be escaped first and unescaped last.
constexpr std::array<std::pair<std::string_view, std::string_view>, 4> kEntities{
    {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"\"", "&quot;"}}};

std::string html_escaped(std::string text) {
  for (const auto& [plain, entity] : kEntities) text = replace_all(text, plain, entity);
  return text;
}

std::string html_unescaped(std::string text) {
  text = replace_all(replace_all(text, "&#43;", "+"), "&#x2B;", "+");
  for (auto at = kEntities.rbegin(); at != kEntities.rend(); ++at) {
    text = replace_all(text, at->second, at->first);
  }
  return text;
}

// Reads from after a tag's name, and returns the place after its `>`.
size_t read_attributes(const std::string& html, size_t at,
                       std::map<std::string, std::string>& attributes) {
  const auto bounded = [&](size_t place) { return std::min(place, html.size()); };
  while ((at = html.find_first_not_of(" \t\r\n/=", at)) < html.size() && html[at] != '>') {
    const size_t name_end = bounded(html.find_first_of(" \t\r\n=>", at));
    std::string& value = attributes[lower(html.substr(at, name_end - at))];
    at = bounded(html.find_first_not_of(kBlanks, name_end));
    if (html[at] != '=') continue;
    at = bounded(html.find_first_not_of(kBlanks, at + 1));
    const size_t quoted = html[at] == '"' || html[at] == '\'' ? 1 : 0;
    const size_t end =
        bounded(quoted == 1 ? html.find(html[at], at + 1) : html.find_first_of(" \t\r\n>", at));
    value = html_unescaped(html.substr(at + quoted, end - at - quoted));
    at = end + quoted;
  }
  return at < html.size() ? at + 1 : html.size();
}

std::string name_in_address(const std::string& href) {
  const Strings parts = split(href.substr(0, href.find_first_of("#?")), "/");
  if (parts.empty()) return {};
  const bool is_page = parts.back() == "index.html" && parts.size() > 1;
  return http::percent_decode(parts[parts.size() - (is_page ? 2 : 1)]);
}

}  // namespace

std::string PageLink::sha256() const {
  constexpr std::string_view kFragment = "#sha256=";
  const size_t at = href.find(kFragment);
  return at == std::string::npos ? "" : lower(href.substr(at + kFragment.size(), 64));
}

SimplePage SimplePage::blank(const std::string& title) {
  return SimplePage(fmt::format(R"(<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="pypi:repository-version" content="1.0">
<title>{0}</title>
</head>
<body>
<h1>{0}</h1>
</body>
</html>
)",
                                html_escaped(title)));
}

void SimplePage::scan() {
  links_.clear();
  spans_.clear();
  body_end_ = html_.size();
  const std::string folded = lower(html_);
  for (size_t at = 0; (at = folded.find('<', at)) != std::string::npos;) {
    const std::string_view rest = std::string_view(folded).substr(at);
    if (rest.starts_with("<!--")) {
      at = std::min(folded.find("-->", at), folded.size());
    } else if (rest.size() > 2 && rest[1] == 'a' && has(kBlanks, rest.substr(2, 1))) {
      PageLink link;
      const size_t text = read_attributes(html_, at + 2, link.attributes);
      const size_t close = folded.find("</a>", text);
      const size_t end = close < folded.find("<a ", text) ? close + 4 : text;
      link.href = link.attributes["href"];
      link.attributes.erase("href");
      link.name = name_in_address(link.href);
      links_.push_back(std::move(link));
      spans_.emplace_back(at, end);
      at = end;
    } else {
      if (starts_with_any(rest, {"</body", "</html"})) body_end_ = std::min(body_end_, at);
      ++at;
    }
  }
}

const PageLink* SimplePage::find(const std::string& name) const {
  const auto link = std::ranges::find(links_, name, &PageLink::name);
  return link == links_.end() ? nullptr : &*link;
}

void SimplePage::put(const PageLink& link) {
  const PageLink* earlier = find(link.name);
  if (earlier != nullptr && *earlier == link) return;
  std::string anchor = fmt::format("<a href=\"{}\"", html_escaped(link.href));
  for (const auto& [name, value] : link.attributes) {
    anchor += fmt::format(" {}=\"{}\"", name, html_escaped(value));
  }
  anchor += fmt::format(">{}</a>", html_escaped(link.name));
  if (earlier != nullptr) {
    const auto [begin, end] = spans_[earlier - links_.data()];
    html_.replace(begin, end - begin, anchor);
  } else {
    html_.insert(body_end_, anchor + "<br>\n");
  }
  scan();
}

}  // namespace km
