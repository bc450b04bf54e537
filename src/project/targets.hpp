// The tables of `[tool.kernmill.targets]`, each of which is one file to compile for a wheel.
#pragma once

#include "project/binary_spec.hpp"

namespace km {

class SourceTree;

// As the manifest spells it.
std::string kind_name(BinaryKind kind);

// `settings` is `[tool.kernmill]`, whose `defaults` are applied. Touches no file. Throws
// InputError.
std::vector<BinarySpec> parse_targets(const Value& settings);
// Sets its files and `missing`.
void find_sources(BinarySpec& target, SourceTree& tree);
// Throws InputError if `missing` is set.
void require_sources(const BinarySpec& target);

}  // namespace km
