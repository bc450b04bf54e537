#include "compile/sharing.hpp"

#include <set>

#include "formats/includes.hpp"

namespace km {
namespace {

class HeaderWalk {
 public:
  explicit HeaderWalk(Strings prefixes) : prefixes_(std::move(prefixes)) {}

  bool reaches(const fs::path& root, const Unit& unit) {
    const auto [known, fresh] = answers_.try_emplace(join(unit.include, "\n") + "\n" + unit.path);
    std::set<fs::path> seen;
    if (fresh) known->second = walk(root / unit.path, root, unit, seen);
    return known->second;
  }

 private:
  bool walk(const fs::path& file, const fs::path& root, const Unit& unit,
            std::set<fs::path>& seen) {
    if (!is_file(file) || !seen.insert(fs::canonical(file)).second) return false;
    const auto [entry, fresh] = names_.try_emplace(file);
    if (fresh) {
      const Includes found = scan_includes(try_read_file(file).value_or(""));
      append(entry->second, found.angled);
      append(entry->second, found.quoted);
    }
    return std::ranges::any_of(entry->second, [&](const std::string& name) {
      const auto below = [&](const fs::path& dir) {
        return walk(root / dir / name, root, unit, seen);
      };
      const auto begins = [&](const std::string& prefix) { return name.starts_with(prefix); };
      return std::ranges::any_of(prefixes_, begins) || below(file.parent_path()) || below("csrc") ||
             std::ranges::any_of(unit.include, below);
    });
  }

  Strings prefixes_;
  std::map<fs::path, Strings> names_;
  std::map<std::string, bool> answers_;
};

}  // namespace

std::vector<std::vector<Sharing>> forecast_sharing(const std::vector<Cell>& cells) {
  HeaderWalk framework({"torch/", "ATen/", "c10/", "pybind11/", "tvm/"});
  HeaderWalk python({"Python.h", "pybind11/", "torch/extension.h", "torch/python.h"});
  std::map<std::string, std::string> first_with;
  std::vector<std::vector<Sharing>> forecast;
  for (const Cell& cell : cells) {
    const std::string name = cell.name();
    const auto earlier = [&](const Strings& traits) {
      const std::string& first = first_with.try_emplace(join(traits, "\n"), name).first->second;
      return first == name ? "" : first;
    };
    forecast.emplace_back();
    for (const CellBinary& binary : cell.binaries) {
      const Needs& needs = binary.needs;
      for (const Unit& unit : binary.units) {
        Sharing sharing{framework.reaches(cell.project->root, unit)};
        const bool device = unit.language == Language::cuda;
        Strings traits{binary.spec == nullptr ? "" : binary.spec->name, unit.path,
                       needs.cuda ? "cuda" : "cpu", device ? needs.cuda->str() : ""};
        append(traits, to_strings(unit.archs));
        if (device) sharing.device_code_with = earlier(traits);
        const bool full_api = needs.python && python.reaches(cell.project->root, unit);
        append(traits, {needs.cpu, std::to_string(binary.standard),
                        sharing.framework_headers && needs.torch ? needs.torch->str() : "",
                        full_api ? needs.python->str() : ""});
        sharing.object_with = earlier(traits);
        if (!sharing.object_with.empty()) sharing.device_code_with.clear();
        forecast.back().push_back(sharing);
      }
    }
  }
  return forecast;
}

}  // namespace km
