// A page of a PEP 503 index. Edits touch only their own link, so whatever another tool or a person
// wrote stays as it is.
#pragma once

#include <map>

#include "base/text.hpp"

namespace km {

struct PageLink {
  std::string name;  // of the file or the project, by its address
  std::string href;
  std::map<std::string, std::string> attributes;  // the others

  // From the address's fragment; empty if it has none.
  std::string sha256() const;
  bool operator==(const PageLink&) const = default;
};

class SimplePage {
 public:
  explicit SimplePage(std::string html) : html_(std::move(html)) { scan(); }
  static SimplePage blank(const std::string& title);

  const std::string& html() const { return html_; }
  const std::vector<PageLink>& links() const { return links_; }
  // Null if there is none.
  const PageLink* find(const std::string& name) const;
  // In place of the link of that name, else after the others.
  void put(const PageLink& link);

 private:
  void scan();

  std::string html_;
  std::vector<PageLink> links_;
  std::vector<std::pair<size_t, size_t>> spans_;  // where each begins and ends
  size_t body_end_ = 0;
};

}  // namespace km
