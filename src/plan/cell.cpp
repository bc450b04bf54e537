#include "plan/cell.hpp"

namespace km {

Archs CellBinary::archs() const {
  Archs all;
  for (const Unit& unit : units) append_new(all, unit.archs);
  return merge_archs(all);
}

Archs Cell::archs() const {
  Archs all;
  for (const CellBinary& binary : binaries) append(all, binary.archs());
  return merge_archs(all);
}

std::string Cell::flavor() const {
  const std::string backend = variant.compute_name();
  if (variant.framework != Framework::torch) return backend;
  // Later ones have one ABI.
  const bool names_abi =
      variant.cxx98 || (variant.version < Version(2, 7) && variant.os == "linux");
  return fmt::format("torch{}-{}{}", variant.version.compact(),
                     names_abi ? fmt::format("{}-", cxx_abi_name(variant.cxx98)) : "", backend);
}

std::string Cell::name() const {
  if (!project->hub && variant.cpu.empty())
    return variant.backend.empty() ? "any" : variant.backend;
  return (project->hub ? variant.name()
                       : flavor() + "-" + variant.cpu + (prebuilt ? "-" + variant.os : "")) +
         (python ? "-py" + python->compact() : "");
}

}  // namespace km
