#include "compile/host_steps.hpp"

#include "compile/header_reads.hpp"

namespace km {

Output add_host_steps(Graph& graph, const UnitBuild& build) {
  const Target& target = build.target;
  const Unit& unit = build.unit;
  const bool c = unit.language == Language::c;
  CompileCommand command = host_command(target, unit);
  Step compile = new_step(target, c ? "cc" : "cxx", unit.path);
  compile.outputs = {"unit.o"};
  compile.seconds = 15;
  compile.memory = uint64_t{1} << 30;
  compile.uncached = reason_to_run_whole(target, unit);

  // Preprocessed text has lost its comments and macros. That changes some warnings, which matters
  // where they are errors, and the debug information of -g3.
  const auto needs_source = std::ranges::find_if(unit.flags, [](const std::string& flag) {
    return starts_with_any(flag, {"-Werror", "-pedantic-errors", "-g3", "-ggdb3", "-x", "-frecord",
                                  "-finput-charset", "-fdirectives-only"});
  });
  if (!compile.uncached.empty() || needs_source != unit.flags.end()) {
    if (build.narrow)
      build.fall_back("narrowing",
                      fmt::format("`{}` needs the source as it is written", *needs_source));
    set_command(compile, command.with({"-c", source_path(unit), "-o", "unit.o"}));
    compile.inputs = generated_headers(target);
    if (compile.uncached.empty()) {
      // Steps of equal key run one after another, which suits only quick ones.
      compile.tool += target.toolchain.framework.tree.seal;
      track_headers(compile);
    }
    return {add_step(graph, std::move(compile))};
  }

  // Split, so that the compile is keyed by the text that it sees: not by the extension's id, nor
  // by a Torch or CUDA version whose headers it does not include.
  const std::string text = c ? "unit.i" : "unit.ii";
  Step preprocess = new_step(target, "preprocess", unit.path);
  set_command(preprocess, command.with({"-E", source_path(unit), "-o", text}));
  preprocess.inputs = generated_headers(target);
  preprocess.outputs = {text};
  preprocess.seconds = 0.5;
  track_headers(preprocess);

  // The assembler searches the project's include folders too.
  std::erase_if(command.preprocessor,
                [](const std::string& flag) { return !flag.starts_with("-I"); });
  append(command.options, narrowed_compile_flags(build));
  set_command(compile, command.with({"-c", text, "-o", "unit.o"}));
  compile.inputs = {
      {text, add_narrowing(graph, build, {add_step(graph, std::move(preprocess))}, "")}};
  track_assembler(compile);
  if (build.narrow) {
    compile.trial = true;
    compile.fallback = [build](Graph& steps, const Step& cause, const std::string& log) {
      return add_host_steps(steps, build.without_narrowing(cause, log)).step;
    };
  }
  return {add_step(graph, std::move(compile))};
}

}  // namespace km
