#include "pipeline/generating.hpp"

#include "base/console.hpp"
#include "base/locks.hpp"
#include "pipeline/project_view.hpp"
#include "plan/generated_units.hpp"
#include "project/source_tree.hpp"

namespace km {
namespace {

class Generation {
 public:
  Generation(PlannedProject& planned, const CellOptions& options)
      : project_(planned.project),
        cells_(planned.matrix.cells),
        tree_(project_.root),
        steps_(cells_.size()) {
    const GeneratorHost host;
    Store store(toolchain_home(), {.offline = options.matrix.offline});
    PinnedToolchains pinned(store, planned.table, project_.root, options.matrix.locked);
    for (const Generator& generator : project_.generators.all) {
      std::vector<Input> inputs;
      for (const auto& [path, spelled] : project_.generators.inputs_of(generator, tree_))
        inputs.push_back({.name = path, .text = read_file(project_.root / path)});
      const fs::path packages = install_packages(generator, planned, pinned);
      for (size_t i = 0; i < cells_.size(); ++i) {
        const auto archs = generator_archs(generator, cells_[i]);
        if (!archs) continue;
        Step step = host.step(generator, inputs, packages, cells_[i], *archs);
        if (options.build.plain) step.uncached = "--plain shares nothing";
        steps_[i].push_back(add_once(std::move(step)));
      }
    }
    record_pins(pinned, project_);
  }

  void run(StepCache& cache, const RunOptions& limits, Observer& observer) {
    // Their keys hold this machine's paths, so a shared cache has nothing for them.
    const RunOptions options{
        .jobs = limits.jobs, .memory = limits.memory, .stop_at = limits.stop_at};
    Scheduler scheduler(graph_, cache, options, observer);
    const ScratchDir scratch(cache.scratch_parent());
    while (made_.size() < graph_.size()) {
      if (!scheduler.run()) {
        throw Error(fmt::format("the sources of {} are not generated", project_.name),
                    "correct the error above; nothing has been compiled");
      }
      const fs::path file = scratch.path() / "generated";
      while (made_.size() < graph_.size() && scheduler.restore({made_.size(), 0}, file))
        made_.push_back(read_generated(file));
    }
  }

  void check() {
    for (const Generator& generator : project_.generators.all) {
      refuse_hidden_inputs(generator);
      check_displaced_sources(generator);
    }
  }

  void deliver() {
    const ProjectViews views(project_);
    for (size_t i = 0; i < cells_.size(); ++i) {
      if (!cells_[i].compiled()) continue;
      const GeneratedFiles files = files_of(steps_[i]);
      Strings key;
      for (const StepId step : steps_[i]) {
        append(key, graph_[step].argv);
        append(key, assignments(graph_[step].env));
      }
      cells_[i].view = views.update(sha256_parts(key), files);
      Strings paths;
      for (const auto& [path, text] : files) paths.push_back(path);
      add_generated_units(cells_[i], paths);
    }
  }

 private:
  StepId add_once(Step step) {
    const auto same = std::ranges::find_if(graph_, [&](const Step& other) {
      return other.unit == step.unit && other.argv == step.argv && other.env == step.env;
    });
    return same == graph_.end() ? add_step(graph_, std::move(step)) : same - graph_.begin();
  }

  // It took the file for absent, and may have written something else than it does in the project.
  void refuse_hidden_inputs(const Generator& generator) {
    Strings hidden;
    for (size_t step = 0; step < made_.size(); ++step) {
      if (graph_[step].unit != generator.name) continue;
      for (const std::string& path : made_[step].missed) {
        const fs::path own = project_.root / path;
        if (!is_file(own) && !is_dir(own)) continue;
        if (!stays_inside(path)) {
          // git looks there by itself, and the project's own .git is hidden as well.
          if (own.filename() == ".git" || has(path, "/.git/")) continue;
          generator.origin.fail(
              fmt::format("looked for {}, which lies outside the project", path),
              "it runs in a copy: move that into the project and name it in `inputs`, or look for "
              "it by an absolute path");
        }
        if (!project_.generators.reach(path) && tree_.standing(path) != Standing::ignored)
          append_new(hidden, {path});
      }
    }
    if (hidden.empty()) return;
    generator.origin.fail("looked for what is not among its inputs: " + some_of(hidden),
                          "add each to `inputs`; a generator sees nothing else of the project");
  }

  // What `outputs` covers is not compiled, and nothing need refer to a file that only registers an
  // operator. Where the files depend on the cell, this may be one of another cell.
  void check_displaced_sources(const Generator& generator) {
    if (std::ranges::find(graph_, generator.name, &Step::unit) == graph_.end()) return;
    std::set<std::string> lost;
    for (const std::string& output : generator.outputs) {
      SourceFiles covered = tree_.match(output);
      covered.merge(tree_.match(output + "/**/*"));
      for (const auto& [path, file] : covered) {
        const auto has_it = [&](const GeneratorResult& made) { return made.files.contains(path); };
        if (file.standing == Standing::tracked && is_native_source(path) &&
            std::ranges::none_of(made_, has_it))
          lost.insert(path);
      }
    }
    if (lost.empty()) return;
    const Value outputs = generator.origin.find("outputs");
    const std::string fault = "hides tracked sources that the generator did not write: " +
                              some_of({lost.begin(), lost.end()});
    const char* hint = "narrow it to have them compiled, or remove them from git";
    if (std::ranges::none_of(cell_placeholders(),
                             [&](auto& word) { return generator.mentions(word); }))
      outputs.fail(fault, hint);
    console::warning(fmt::format("{} {}\n{}", outputs.where(), fault, hint));
  }

  GeneratedFiles files_of(const std::vector<StepId>& steps) const {
    GeneratedFiles files;
    for (const StepId step : steps) {
      for (const auto& [path, text] : made_[step].files) {
        if (files.try_emplace(path, text).first->second == text) continue;
        std::ranges::find(project_.generators.all, graph_[step].unit, &Generator::name)
            ->origin.fail(fmt::format("writes {}, as another generator does", path),
                          "give each its own files");
      }
    }
    return files;
  }

  const Project& project_;
  std::vector<Cell>& cells_;
  SourceTree tree_;
  std::vector<std::vector<StepId>> steps_;  // of each cell
  Graph graph_;
  std::vector<GeneratorResult> made_;  // by each step
};

}  // namespace

void generate_sources(std::list<PlannedProject>& projects, const CellOptions& options,
                      StepCache& cache, const RunOptions& limits, Observer& observer) {
  for (PlannedProject& planned : projects) {
    if (planned.project.generators.all.empty() ||
        std::ranges::none_of(planned.matrix.cells, &Cell::compiled))
      continue;
    Generation generation(planned, options);
    generation.run(cache, limits, observer);
    generation.check();
    generation.deliver();
    sweep_views();
  }
}

}  // namespace km
