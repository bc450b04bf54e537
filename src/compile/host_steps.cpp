#include "compile/host_steps.hpp"

#include "base/hash.hpp"
#include "compile/tracked_reads.hpp"

namespace km {
namespace {

constexpr const char* kWitness = "unit.digest";

// Whether the object can show a define that the preprocessed text does not.
bool records_defines(const Unit& unit) {
  return std::ranges::any_of(unit.flags, [](const std::string& flag) {
    return starts_with_any(flag, {"-g3", "-ggdb3", "-frecord", "-fdirectives-only", "-x", "-Wp,",
                                  "-Xpreprocessor", "-P", "-d"});
  });
}

// No other cell or commit can then share its object.
bool spells_extension_id(const Target& target, const Unit& unit) {
  if (target.id.empty()) return false;
  const auto source = try_read_file(target.cell.project->root / unit.path);
  return source && has(*source, "_EXTENSION_NAME");
}

// Cells differ in defines and include folders that most units never use, such as the extension's
// id. The digest of the preprocessed text witnesses what those did to this unit, so it stands for
// them in the compile's key. What the text has lost, such as columns and comments, is in the files
// that the compile itself is seen to read.
Output add_witness(Graph& graph, const Target& target, const Unit& unit,
                   const CompileCommand& command) {
  Step step = new_step(target, "preprocess", unit.path);
  set_command(step, command.with({"-E", source_path(unit), "-o", "unit.ii"}));
  step.inputs = generated_headers(target);
  step.outputs = {kWitness};
  step.seconds = 0.5;
  track_reads(step);
  step.inspect = [find_reads = step.inspect, flags = sha256_parts(command.preprocessor),
                  is_c = unit.language == Language::c](const Step& self, const fs::path& dir,
                                                       Exit& exit, const Trace& trace) {
    Reads reads = find_reads(self, dir, exit, trace);
    // Where the compile may take other branches than this run did, every flag counts.
    std::string witness = flags;
    if (exit.ok()) {
      const MappedFile text(dir / "unit.ii");
      // In C these define macros, but before GCC 14 not under -E.
      const bool steers =
          is_c && has_any(text.bytes(), {"#pragma GCC target", "#pragma GCC optimize"});
      witness = sha256_parts({sha256(text.bytes()), exit.output, steers ? flags : ""});
    }
    write_file(dir / kWitness, witness);
    // The compile gives the verdict and the messages.
    exit.status = 0;
    exit.output.clear();
    return reads;
  };
  return {add_step(graph, std::move(step))};
}

}  // namespace

Output add_host_steps(Graph& graph, const Target& target, const Unit& unit) {
  CompileCommand command = host_command(target, unit);
  Step compile = new_step(target, unit.language == Language::c ? "cc" : "cxx", unit.path);
  compile.inputs = generated_headers(target);
  compile.outputs = {"unit.o"};
  compile.seconds = 15;
  compile.memory = uint64_t{3} << 29;
  compile.uncached = reason_to_run_whole(target, unit);
  const bool cached = compile.uncached.empty();
  if (cached && (records_defines(unit) || spells_extension_id(target, unit))) {
    // Steps of equal key run one after another, which suits only quick ones.
    compile.tool += target.toolchain.framework.tree.seal;
  } else if (cached) {
    compile.inputs.push_back({kWitness, add_witness(graph, target, unit, command)});
    // The assembler searches the project's include folders too, so those stay in the key.
    for (std::string& flag : std::exchange(command.preprocessor, {}))
      (flag.starts_with("-I") ? command.preprocessor : compile.witnessed_args)
          .push_back(std::move(flag));
  }
  if (cached) append(command.driver, quicker_gcc_flags(target, unit));
  append(command.options, {"-c", source_path(unit), "-o", "unit.o"});
  set_command(compile, command.with({}));
  if (cached) track_reads(compile);
  return {add_step(graph, std::move(compile))};
}

}  // namespace km
