// A cell's part in generating sources: what it tells a generator, and the units that result.
#pragma once

#include "plan/cell.hpp"

namespace km {

// Those that its CUDA files will be compiled for; the whole cell's if the project lists none of
// its files as CUDA sources. Nothing if the cell has no use for it.
std::optional<Archs> generator_archs(const Generator& generator, const Cell& cell);

// Replaces each stand-in by the files among `paths` that it means. Throws InputError if that leaves
// its pattern with no file.
void add_generated_units(Cell& cell, const Strings& paths);

}  // namespace km
