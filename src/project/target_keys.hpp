// Which keys the tables of targets, groups and conditions may have.
#pragma once

#include "project/condition.hpp"

namespace km {

// Each returns the conditions that the table and its groups use. Throws InputError.
std::vector<Condition> check_default_keys(const Value& defaults);
std::vector<Condition> check_target_keys(const Value& table);

}  // namespace km
