// The tables that together give the settings of a target, or of a source group, for one build.
#pragma once

#include "project/binary_spec.hpp"

namespace km {

// Those of the table's `when`. Throws InputError.
std::vector<Condition> conditions_of(const Value& table);

// Whether any build gets both.
bool share_a_build(const BinarySpec& a, const BinarySpec& b);

// Later tables add to the lists of earlier ones, and replace their other values.
class Layers {
 public:
  // The table, and then those of its `when` that hold.
  Layers(const Value& table, const Variant& build);
  // These, and then `later`.
  Layers under(const Layers& later) const;

  // Absent if no table has it.
  Value one(const char* key) const;
  std::vector<Value> items(const char* key) const;
  std::vector<Value> entries(const char* key) const;

 private:
  std::vector<Value> tables_;
};

}  // namespace km
