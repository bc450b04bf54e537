#include "compile/sharing.hpp"

#include <set>

#include "formats/includes.hpp"

namespace km {
namespace {

class HeaderWalk {
 public:
  bool reaches_framework(const fs::path& root, const Unit& unit) {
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
      return starts_with_any(name, {"torch/", "ATen/", "c10/", "pybind11/", "tvm/"}) ||
             below(file.parent_path()) || below("csrc") || std::ranges::any_of(unit.include, below);
    });
  }

  std::map<fs::path, Strings> names_;
  std::map<std::string, bool> answers_;
};

}  // namespace

std::vector<std::vector<Sharing>> forecast_sharing(const std::vector<Cell>& cells) {
  HeaderWalk walk;
  std::map<std::string, std::string> first_with;
  std::vector<std::vector<Sharing>> forecast;
  for (const Cell& cell : cells) {
    const std::string name = cell.variant.name();
    const auto earlier = [&](const Strings& traits) {
      const std::string& first = first_with.try_emplace(join(traits, "\n"), name).first->second;
      return first == name ? "" : first;
    };
    forecast.emplace_back();
    for (const Unit& unit : cell.units) {
      Sharing sharing{walk.reaches_framework(cell.project->root, unit)};
      const bool device = unit.language == Language::cuda;
      Strings traits{unit.path, cell.variant.backend, device ? cell.needs.cuda->str() : ""};
      append(traits, to_strings(unit.archs));
      if (device) sharing.device_code_with = earlier(traits);
      append(traits,
             {cell.needs.cpu, std::to_string(cell.standard),
              sharing.framework_headers && cell.needs.torch ? cell.needs.torch->str() : ""});
      sharing.object_with = earlier(traits);
      if (!sharing.object_with.empty()) sharing.device_code_with.clear();
      forecast.back().push_back(sharing);
    }
  }
  return forecast;
}

}  // namespace km
