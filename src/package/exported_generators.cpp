#include "package/exported_generators.hpp"

#include "project/compiler_inputs.hpp"

namespace km {
namespace {

Value generator_json(const Generator& generator, const Generators& all, SourceTree& tree) {
  Value env = Value::table();
  for (const auto& [name, value] : generator.env) env.set(name, value);
  Strings inputs;
  for (const auto& [path, spelled] : all.inputs_of(generator, tree)) inputs.push_back(path);
  return Value::table()
      .set("name", generator.name)
      .set("command", generator.command)
      .set("env", env)
      .set("requires", generator.packages)
      .set("inputs", inputs)
      .set("outputs", generator.outputs)
      .set("needs_archs", generator.mentions("{archs}"))
      .set("cuda_sources", all.cuda_stand_ins(generator));
}

Value stand_in_json(const StandIn& stand_in) {
  Value taken = Value::list();
  for (const StandIn& other : stand_in.taken) taken.push(stand_in_json(other));
  return Value::table()
      .set("pattern", stand_in.pattern)
      .set("unwanted", stand_in.unwanted)
      .set("taken", taken);
}

}  // namespace

std::string exported_generators(const Project& project) {
  SourceTree tree(project.root);
  Value generators = Value::list();
  for (const Generator& generator : project.generators.all)
    generators.push(generator_json(generator, project.generators, tree));
  Value stand_ins = Value::table();
  for (const auto& [name, stand_in] : project.generators.stand_ins)
    stand_ins.set(name, stand_in_json(stand_in));
  CompilerInputs inputs = compiler_inputs(project, tree);
  inputs.files.merge(inputs.possible);
  Strings files;
  for (const auto& [path, file] : inputs.files) {
    if (stays_inside(path)) files.push_back(path);
  }
  return to_json(
      Value::table().set("generators", generators).set("stand_ins", stand_ins).set("files", files));
}

}  // namespace km
