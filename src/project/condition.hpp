// Which builds a setting is for. A condition is words joined by dashes, all of which must hold, as
// in a variant's name: a backend or a CUDA ("cpu", "cu12", "cu129"), a CPU and a system.
#pragma once

#include "formats/document.hpp"
#include "formats/variant.hpp"

namespace km {

// An empty part holds for every build.
struct Condition {
  std::string compute;
  std::string cpu;
  std::string os;
  bool operator==(const Condition&) const = default;

  bool holds(const Variant& build) const;
  std::string str() const;
};

// Of the entry's key. `backends` are those that it may name. A hint also offers `other_keys`.
// Throws InputError.
Condition read_condition(const Value& entry, const Strings& backends,
                         const Strings& other_keys = {});

// Linux first. Each way in which the conditions can hold for a target is that of one of these.
std::vector<Variant> sample_builds(const std::vector<Condition>& conditions);

}  // namespace km
