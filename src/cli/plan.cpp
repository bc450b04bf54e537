#include "cli/commands.hpp"
#include "cli/settings.hpp"
#include "cli/workspace.hpp"
#include "compile/sharing.hpp"

namespace km::cli {
namespace {

Value version_json(const std::optional<Version>& version) {
  return version ? Value(version->str()) : Value();
}

Value name_json(const std::string& name) { return name.empty() ? Value() : Value(name); }

Value cell_json(const Cell& cell, const std::vector<Sharing>& sharing) {
  Value units = Value::list();
  for (size_t i = 0; i < cell.units.size(); ++i) {
    units.push(Value::table()
                   .set("path", cell.units[i].path)
                   .set("archs", to_strings(cell.units[i].archs))
                   .set("flags", cell.units[i].flags)
                   .set("framework_headers", sharing[i].framework_headers)
                   .set("shares_object_with", name_json(sharing[i].object_with))
                   .set("may_share_device_code_with", name_json(sharing[i].device_code_with)));
  }
  return Value::table()
      .set("project", cell.project->name)
      .set("variant", cell.variant.name())
      .set("framework", framework_name(cell.variant.framework))
      .set("backend", cell.variant.backend)
      .set("cpu", name_json(cell.variant.cpu))
      .set("torch", version_json(cell.needs.torch))
      .set("cuda", version_json(cell.needs.cuda))
      .set("standard", cell.compiled() ? Value(cell.standard) : Value())
      .set("archs", to_strings(cell.archs()))
      .set("notes", cell.notes)
      .set("units", units);
}

std::string cell_text(const Cell& cell, const std::vector<Sharing>& sharing) {
  Strings traits{cell.compiled() ? count_of(cell.units.size(), "source") : "nothing to compile"};
  if (cell.needs.torch) traits.push_back("Torch " + cell.needs.torch->str());
  if (cell.compiled()) traits.push_back(fmt::format("C++{}", cell.standard));
  if (!cell.archs().empty()) traits.push_back("archs " + join(to_strings(cell.archs()), " "));
  Strings rows{"  " + cell.variant.name(), join(traits, ", ")};
  std::map<std::string, Strings> groups;
  for (size_t i = 0; i < cell.units.size(); ++i) {
    const auto& [framework_headers, object, device] = sharing[i];
    if (!object.empty()) groups["shares with " + object].push_back(cell.units[i].path);
    if (!device.empty())
      groups["shares ptxas, if equal, with " + device].push_back(cell.units[i].path);
  }
  for (const auto& [title, paths] : groups) {
    rows.push_back(fmt::format(
        "{}: {}", title, paths.size() > 2 ? count_of(paths.size(), "source") : join(paths, ", ")));
  }
  append(rows, cell.notes);
  return join(rows, "\n      ") + "\n";
}

int plan(const MatrixOptions& options) {
  const auto projects = plan_projects(options);
  Strings variants;
  Value cells = Value::list();
  std::string text;
  for (const PlannedProject& planned : projects) {
    const Matrix& matrix = planned.matrix;
    const auto sharing = forecast_sharing(matrix.cells);
    text += fmt::format("{}: {}\n", planned.project.name, count_of(matrix.cells.size(), "cell"));
    for (size_t i = 0; i < matrix.cells.size(); ++i) {
      variants.push_back(matrix.cells[i].variant.name());
      cells.push(cell_json(matrix.cells[i], sharing[i]));
      text += cell_text(matrix.cells[i], sharing[i]);
    }
    for (const auto& [name, reason] : matrix.left_out) {
      text += fmt::format("  left out {}: {}\n", name, reason);
    }
  }
  print(options.json ? to_json(Value::table()
                                   .set("variants", variants)
                                   .set("cells", cells)
                                   .set("left_out", left_out_json(projects)))
                     : text);
  return 0;
}

}  // namespace

void add_plan(Subcommand root) {
  const auto options = std::make_shared<CellOptions>();
  add_matrix_flags(root.command("plan", "Show the cells, what they share, and what is left out",
                                options->matrix.json, [=] { return plan(options->matrix); }),
                   *options);
}

}  // namespace km::cli
