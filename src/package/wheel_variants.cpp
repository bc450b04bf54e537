#include "package/wheel_variants.hpp"

#include <map>

namespace km {
namespace {

Value properties_of(const WheelVariant& variant) {
  Value properties = Value::table();
  if (variant.torch) {
    properties.set("abi_dependency", Value::table().set("torch", Strings{variant.torch->str()}));
  }
  if (!variant.cuda) return properties;
  Strings archs;
  for (const Arch& arch : variant.archs) {
    archs.push_back(arch.code() + "_real");
    if (arch.ptx) archs.push_back(arch.code() + "_virtual");
  }
  std::ranges::sort(archs);
  Value nvidia = Value::table().set("cuda_version_lower_bound", Strings{variant.cuda->str()});
  if (!archs.empty()) nvidia.set("sm_arch", archs);
  return properties.set("nvidia", nvidia);
}

}  // namespace

std::string WheelVariant::label() const {
  if (!torch && !cuda) return "null";
  return (torch ? "torch" + torch->compact() + "_" : "") + (cuda ? "cu" + cuda->compact() : "cpu");
}

std::string WheelVariant::json(const Value& earlier) const {
  std::map<std::string, Value> by_label{{label(), properties_of(*this)}};
  for (const Value& entry : earlier.find("variants").entries())
    by_label.emplace(entry.key(), entry);
  Value variants = Value::table();
  for (const auto& [name, properties] : by_label) variants.set(name, properties);
  // Every wheel of a version must give the same order.
  const Strings namespaces = torch ? Strings{"nvidia", "abi_dependency"} : Strings{"nvidia"};
  return to_json(Value::table()
                     .set("$schema", "https://variants-schema.wheelnext.dev/peps/825/v0.1.1.json")
                     .set("default-priorities", Value::table().set("namespace", namespaces))
                     .set("variants", variants));
}

}  // namespace km
