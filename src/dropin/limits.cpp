#include "dropin/limits.hpp"

#include "pypack/pep508.hpp"

namespace km {

std::string Limits::against_python(const Cell& cell) const {
  if (!cell.python || python.admits(cell.python->number)) return {};
  return "the project requires Python " + python.str();
}

std::string Limits::against_torch(const Cell& cell) const {
  if (!cell.needs.torch || torch.admits(cell.needs.torch->series())) return {};
  return "the project requires torch" + torch.str();
}

Limits limits_of(const std::string& requires_python, const Strings& requirements) {
  Limits limits{SpecifierSet::parse(requires_python).value_or(SpecifierSet{}), {}};
  for (const std::string& text : requirements) {
    const auto own = Requirement::parse(text);
    if (own && !own->marker && canonical_name(own->name) == "torch")
      append(limits.torch.specifiers, own->specifiers.specifiers);
  }
  return limits;
}

}  // namespace km
