#include "package/card.hpp"

#include "base/console.hpp"
#include "package/card_template.hpp"
#include "project/package_files.hpp"

namespace km {

Strings exported_names(std::string_view python) {
  Strings names;
  bool inside = false;
  for (std::string_view line : lines(python)) {
    if (!inside) {
      if (!line.starts_with("__all__") || !has(line, "=")) continue;
      line = trim(line.substr(line.find('=') + 1));
      inside = line.starts_with('[');
      if (!inside) continue;
    }
    while (!line.empty() && line[0] != '#') {
      if (line[0] == ']') return names;
      size_t end = 0;
      if (line[0] == '"' || line[0] == '\'') {
        end = std::min(line.find(line[0], 1), line.size() - 1);
        if (end > 0) names.emplace_back(line.substr(1, end - 1));
      }
      line.remove_prefix(end + 1);
    }
  }
  return names;
}

Strings top_level_classes(std::string_view python) {
  Strings names;
  for (const std::string_view line : lines(python)) {
    const Strings words = line.starts_with("class ") ? split(line, " (:[") : Strings{};
    if (words.size() > 1) names.push_back(words[1]);
  }
  return names;
}

std::optional<std::string> render_card(const Project& project) {
  const fs::path file = project.root / "CARD.md";
  if (!is_file(file)) return std::nullopt;
  SourceTree tree(project.root);
  if (tree.standing("CARD.md") == Standing::ignored) {
    console::warning(display_path(file) + " is not rendered: git ignores it");
    return std::nullopt;
  }
  if (project.repo_id.empty()) {
    console::warning(display_path(file) +
                     " is not rendered: build.toml has no `general.hub.repo-id`");
    return std::nullopt;
  }
  const auto python = [&](const char* path) {
    return read_text_if_any(project.root / project.python_dir() / path);
  };
  Strings functions = exported_names(python("__init__.py"));
  const bool has_layers = std::erase(functions, "layers") > 0;
  const Value variables =
      Value::table()
          .set("repo_id", project.repo_id)
          .set("version", project.version)
          .set("license", lower(project.license))
          .set("upstream", project.upstream)
          .set("source", project.source)
          .set("has_benchmark", benchmark_files(tree).contains("benchmarks/benchmark.py"))
          .set("functions", functions)
          .set("layers", has_layers
                             ? top_level_classes(python("layers/__init__.py") + python("layers.py"))
                             : Strings{});
  return render_template(read_text(file), variables, display_path(file));
}

}  // namespace km
