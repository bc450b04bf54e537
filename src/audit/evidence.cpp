#include "audit/checks.hpp"

namespace km {
namespace {

constexpr size_t kShown = 20;

}  // namespace

Strings few(Strings items) {
  if (items.size() <= kShown) return items;
  items[kShown] = fmt::format("and {} more", items.size() - kShown);
  items.resize(kShown + 1);
  return items;
}

Strings few_symbols(const Strings& names) {
  const Strings shown = few(names);
  Strings bare;
  for (const std::string& name : shown) bare.push_back(name.substr(0, name.find('\t')));
  Strings spelled = spell(bare);
  for (size_t i = 0; i < shown.size(); ++i) {
    if (shown[i].size() > bare[i].size())
      spelled[i] += fmt::format(" ({})", shown[i].substr(bare[i].size() + 1));
  }
  return spelled;
}

}  // namespace km
