// The part of targets.hpp that looks at the disk.
#include "base/error.hpp"
#include "base/glob.hpp"
#include "project/layers.hpp"
#include "project/misspellings.hpp"
#include "project/project.hpp"
#include "project/source_tree.hpp"
#include "project/targets.hpp"

namespace km {
namespace {

std::string describe_missing(const std::string& pattern, const fs::path& root) {
  const std::string hint = path_hint(root, pattern);
  return (is_glob(pattern) ? "no source matches " + pattern : pattern + " does not exist") +
         (hint.empty() ? "" : "; " + hint);
}

// The item of `sources` that `missing` speaks of, or else the group's table.
Value missing_item(const SourceGroup& group) {
  std::vector<Value> tables = group.origin.find("when").entries();
  tables.push_back(group.origin);
  const std::string said = " " + group.missing.substr(0, group.missing.find(';')) + " ";
  for (const Value& table : tables) {
    for (const Value& item : table.find("sources").items()) {
      if (has(said, " " + item.string() + " ")) return item;
    }
  }
  return group.origin;
}

// Returns why its patterns are not enough, if so. `taken` are the files of groups that go first.
std::string find_files(SourceGroup& group, SourceTree& tree, Generators& generators,
                       const Strings& taken = {}) {
  std::string missing;
  Strings& sources = group.files;
  const Strings& patterns = group.patterns;
  for (auto pattern = patterns.begin(); pattern != patterns.end(); ++pattern) {
    if (pattern->starts_with('!')) {
      std::erase_if(sources,
                    [&](const auto& file) { return glob_covers(pattern->substr(1), file); });
      continue;
    }
    if (is_file(tree.root() / *pattern) && !generators.make(*pattern)) {
      if (is_source(*pattern)) sources.push_back(*pattern);
      continue;
    }
    Strings unwanted;
    for (auto later = pattern; later != patterns.end(); ++later) {
      if (later->starts_with('!')) unwanted.push_back(later->substr(1));
    }
    const std::string stand_in = generators.add_stand_in(*pattern, unwanted, taken);
    // Only a target that is built needs its sources.
    try {
      const SourceFiles found = tree.match(*pattern, unwanted);
      if (found.empty() && stand_in.empty() && !generators.make(*pattern) && missing.empty())
        missing = describe_missing(*pattern, tree.root());
      for (const auto& [path, file] : found) {
        if (is_source(path) && !generators.make(path)) sources.push_back(path);
      }
      if (!stand_in.empty()) sources.push_back(stand_in);
    } catch (const InputError& error) {
      missing = error.what();
    }
  }
  drop_repeats(sources);
  return missing.empty() && sources.empty() && !patterns.empty() ? "`sources` leaves no source"
                                                                 : missing;
}

}  // namespace

void find_sources(std::vector<BinarySpec>& targets, SourceTree& tree, Generators& generators) {
  for (BinarySpec& target : targets) {
    Strings taken;
    for (SourceGroup& group : std::span(target.groups).subspan(1)) {
      group.missing = find_files(group, tree, generators);
      append(taken, group.files);
    }
    target.main().missing = find_files(target.main(), tree, generators, taken);
    target.cuda |= std::ranges::any_of(target.groups, has_cuda_files);
    std::erase_if(target.main().files, [&](const auto& file) { return contains(taken, file); });
    for (const BinarySpec& other : targets) {
      if (&other == &target) break;
      target.cuda |= other.is_static && other.cuda && contains(target.link.targets, other.name) &&
                     share_a_build(target, other);
    }
  }
}

void require_sources(const BinarySpec& target) {
  for (const SourceGroup& group : target.groups) {
    if (group.missing.empty()) continue;
    missing_item(group).fail("lacks a source: " + group.missing,
                             "correct `sources`, generate the files or check out their submodule; "
                             "--targets builds the others");
  }
}

}  // namespace km
