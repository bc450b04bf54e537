#include "plan/sharing.hpp"

#include <memory>
#include <unordered_map>
#include <unordered_set>

#include "compilers/includes.hpp"

namespace km {
namespace {

class HeaderWalk {
 public:
  explicit HeaderWalk(Strings prefixes) : prefixes_(std::move(prefixes)) {}

  bool reaches(const fs::path& root, const Unit& unit) {
    Answers& answers = answers_[unit.include];
    const File* source = file_at(root.native() + "/" + unit.path);
    std::unordered_set<const File*> seen;
    if (walk(source, root, unit, answers, seen)) return true;
    // Only now, as a file in a cycle of includes may have been left early.
    for (const File* file : seen) answers[file] = false;
    return false;
  }

 private:
  struct File {
    std::string dir;
    Strings names;
  };
  using Answers = std::unordered_map<const File*, bool>;

  // Null if there is none.
  const File* file_at(const std::string& path) {
    const auto [spelled, fresh] = by_spelling_.try_emplace(path, nullptr);
    if (!fresh || !is_file(path)) return spelled->second;
    const fs::path real = fs::canonical(path);
    const auto [file, unread] = files_.try_emplace(real);
    if (unread) {
      const Includes found = scan_includes(try_read_file(path).value_or(""));
      file->second = {fs::path(path).parent_path(), found.angled};
      append(file->second.names, found.quoted);
    }
    return spelled->second = &file->second;
  }

  bool walk(const File* file, const fs::path& root, const Unit& unit, Answers& answers,
            std::unordered_set<const File*>& seen) {
    if (const auto known = answers.find(file); known != answers.end()) return known->second;
    if (file == nullptr || !seen.insert(file).second) return false;
    const bool found = std::ranges::any_of(file->names, [&](const std::string& name) {
      const auto below = [&](const std::string& dir) {
        const std::string path = name.starts_with('/') ? name
                                 : dir.starts_with('/')
                                     ? fmt::format("{}/{}", dir, name)
                                     : fmt::format("{}/{}/{}", root.native(), dir, name);
        return walk(file_at(path), root, unit, answers, seen);
      };
      const auto begins = [&](const std::string& prefix) { return name.starts_with(prefix); };
      return std::ranges::any_of(prefixes_, begins) || below(file->dir) || below("csrc") ||
             std::ranges::any_of(unit.include, below);
    });
    if (found) answers[file] = true;
    return found;
  }

  Strings prefixes_;
  std::unordered_map<std::string, File> files_;
  std::unordered_map<std::string, const File*> by_spelling_;
  std::map<Strings, Answers> answers_;  // by include folders
};

// What a source's device code depends on, and what else its object does.
struct Traits {
  const Needs* needs;
  const Strings* defines;
  const Unit* unit;
  bool device;
  int standard;
  bool torch;   // it reads Torch's headers
  bool python;  // and Python's, beyond the limited API

  bool same_device_code(const Traits& other) const {
    return device == other.device && unit->archs == other.unit->archs &&
           unit->flags == other.unit->flags && unit->include == other.unit->include &&
           unit->cutlass == other.unit->cutlass && *defines == *other.defines &&
           (device ? needs->cuda == other.needs->cuda
                   : needs->cuda.has_value() == other.needs->cuda.has_value());
  }

  bool same_object(const Traits& other) const {
    return same_device_code(other) && standard == other.standard && torch == other.torch &&
           python == other.python && needs->cpu == other.needs->cpu &&
           needs->cxx98 == other.needs->cxx98 && (!torch || needs->torch == other.needs->torch) &&
           (!python || needs->python == other.needs->python);
  }
};

// The distinct objects of one source, each with the first cell that makes it.
using Objects = std::vector<std::pair<Traits, const std::string*>>;

Sharing share(Objects& objects, const Traits& traits, const std::string& cell) {
  const auto earlier = [&](auto same) {
    for (const auto& [other, name] : objects) {
      if ((traits.*same)(other)) return *name == cell ? "" : *name;
    }
    return std::string();
  };
  Sharing sharing{.object_with = earlier(&Traits::same_object)};
  if (!sharing.object_with.empty()) return sharing;
  if (traits.device) sharing.device_code_with = earlier(&Traits::same_device_code);
  objects.emplace_back(traits, &cell);
  return sharing;
}

}  // namespace

FrameworkForecast framework_forecast() {
  const auto walk =
      std::make_shared<HeaderWalk>(Strings{"torch/", "ATen/", "c10/", "THC/", "pybind11/", "tvm/"});
  return [walk](const fs::path& root, const Unit& unit) { return walk->reaches(root, unit); };
}

std::vector<std::vector<Sharing>> forecast_sharing(const std::vector<Cell>& cells) {
  const auto includes_framework = framework_forecast();
  HeaderWalk python({"Python.h", "pybind11/", "torch/extension.h", "torch/python.h"});
  Strings names;
  for (const Cell& cell : cells) names.push_back(cell.name());
  // By target and source.
  std::map<std::string, std::unordered_map<std::string_view, Objects>> made;
  std::vector<std::vector<Sharing>> forecast(cells.size());
  for (size_t i = 0; i < cells.size(); ++i) {
    const fs::path& root = cells[i].source_root();
    for (const CellBinary& binary : cells[i].binaries) {
      auto& sources = made[binary.spec->in_variant ? "" : binary.spec->name];
      for (const Unit& unit : binary.units) {
        const bool headers = includes_framework(root, unit);
        const Traits traits{.needs = &binary.needs,
                            .defines = &binary.spec->defines,
                            .unit = &unit,
                            .device = unit.language == Language::cuda,
                            .standard = binary.standard,
                            .torch = headers && binary.needs.torch,
                            .python = binary.needs.python && python.reaches(root, unit)};
        forecast[i].push_back(share(sources[unit.path], traits, names[i]));
        forecast[i].back().framework_headers = headers;
      }
    }
  }
  return forecast;
}

}  // namespace km
