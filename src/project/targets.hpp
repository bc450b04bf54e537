// The tables of `[tool.kernmill.targets]`, each of which is one file to compile for a wheel.
#pragma once

#include "project/binary_spec.hpp"

namespace km {

class SourceTree;
struct Generators;

// As the manifest spells it.
std::string kind_name(const BinarySpec& target);

// `settings` is `[tool.kernmill]`, whose `defaults` are applied. A target comes once for each
// outcome of its conditions in which it has sources. Touches no file. Throws InputError.
std::vector<BinarySpec> parse_targets(const Value& settings);
// Sets the files and `missing` of each group. A target's own sources leave out those of its groups.
void find_sources(std::vector<BinarySpec>& targets, SourceTree& tree, Generators& generators);
// Throws InputError if a group's `missing` is set.
void require_sources(const BinarySpec& target);

}  // namespace km
