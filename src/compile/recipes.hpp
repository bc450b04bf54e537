// Names for all the steps of a unit, or of a binary's units, that cost far less than making them.
//
// A unit's steps are a function of its settings, its target's and this program, so a recipe holds
// those. Like a step's key, it leaves out where the mounts lead: footprints answer for that.
#pragma once

#include "compile/commands.hpp"

namespace km {

class Recipes {
 public:
  explicit Recipes(const Target& target);

  // Equal in cells that compile the unit alike.
  std::string of(const Unit& unit) const;
  // For all units of the binary, with these very toolchains.
  std::string of_all() const;

 private:
  void spell(const Unit& unit, std::string& text) const;

  const Target& target_;
  std::map<Language, std::string> settings_;  // all but the unit's own
};

}  // namespace km
