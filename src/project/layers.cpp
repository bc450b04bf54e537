#include "project/layers.hpp"

namespace km {
namespace {

Condition target_condition(const Value& entry) { return read_condition(entry, {"cpu", "cuda"}); }

}  // namespace

std::vector<Condition> conditions_of(const Value& table) {
  std::vector<Condition> conditions;
  for (const Value& entry : table.find("when").entries())
    append_new(conditions, {target_condition(entry)});
  return conditions;
}

bool share_a_build(const BinarySpec& a, const BinarySpec& b) {
  std::vector<Condition> conditions;
  for (const auto* some : {&a.when, &a.unless, &b.when, &b.unless}) append(conditions, *some);
  return std::ranges::any_of(sample_builds(conditions), [&](const Variant& build) {
    return a.is_for(build) && b.is_for(build);
  });
}

Layers::Layers(const Value& table, const Variant& build) : tables_{table} {
  for (const Value& entry : table.find("when").entries()) {
    if (target_condition(entry).holds(build)) tables_.push_back(entry);
  }
}

Layers Layers::under(const Layers& later) const {
  Layers all = *this;
  append(all.tables_, later.tables_);
  return all;
}

Value Layers::one(const char* key) const {
  Value last;
  for (const Value& table : tables_) {
    if (const Value value = table.find(key); value || !last) last = value;
  }
  return last;
}

std::vector<Value> Layers::items(const char* key) const {
  std::vector<Value> all;
  for (const Value& table : tables_) append(all, table.find(key).items());
  return all;
}

std::vector<Value> Layers::entries(const char* key) const {
  std::vector<Value> all;
  for (const Value& table : tables_) append(all, table.find(key).entries());
  return all;
}

}  // namespace km
