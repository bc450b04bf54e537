// Names for all the steps of a unit, or of a binary's units, that cost far less than making them.
//
// A unit's steps are a function of its settings, its goal's and this program, so a signature holds
// those. Like a step's key, it leaves out where the mounts lead: footprints answer for that.
#pragma once

#include "pipeline/goal_steps.hpp"

namespace km {

class Signatures {
 public:
  explicit Signatures(const Goal& goal);

  // Equal in cells that compile the unit alike.
  std::string of(const Unit& unit) const;
  // For all units of the binary, with these very toolchains.
  std::string of_all() const;

 private:
  void spell(const Unit& unit, std::string& text) const;

  const Goal& goal_;
  std::map<Language, std::string> settings_;  // all but the unit's own
};

}  // namespace km
