#include "cli/commands.hpp"
#include "cli/shared_flags.hpp"
#include "pipeline/settings.hpp"
#include "pipeline/workspace.hpp"
#include "plan/sharing.hpp"

namespace km::cli {
namespace {

std::string target_name(const CellBinary& binary) {
  return binary.spec->in_variant ? "" : binary.spec->name;
}

// In the order of `forecast_sharing`.
std::vector<std::pair<const CellBinary*, const Unit*>> units_of(const Cell& cell) {
  std::vector<std::pair<const CellBinary*, const Unit*>> units;
  for (const CellBinary& binary : cell.binaries) {
    for (const Unit& unit : binary.units) units.emplace_back(&binary, &unit);
  }
  return units;
}

Value targets_json(const Cell& cell) {
  Value targets = Value::list();
  for (const CellBinary& binary : cell.binaries) {
    if (binary.spec->in_variant) continue;
    targets.push(Value::table()
                     .set("name", binary.spec->name)
                     .set("kind", kind_name(*binary.spec))
                     .set("path", text_or_null(binary.path))
                     .set("groups", binary.groups)
                     .set("standard", binary.standard)
                     .set("archs", to_strings(binary.archs())));
  }
  return targets;
}

Value cell_json(const Cell& cell, const std::vector<Sharing>& sharing) {
  Value units = Value::list();
  const Sharing* shared = sharing.data();
  for (const auto& [binary, unit] : units_of(cell)) {
    units.push(frozen_json(
        Value::table()
            .set("path", unit->path)
            .set("target", text_or_null(target_name(*binary)))
            .set("archs", to_strings(unit->archs))
            .set("flags", unit->flags)
            .set("framework_headers", shared->framework_headers)
            .set("shares_object_with", text_or_null(shared->object_with))
            .set("may_share_device_code_with", text_or_null(shared->device_code_with))));
    ++shared;
  }
  const bool framework = cell.project->needs_framework();
  return Value::table()
      .set("project", cell.project->name)
      .set("variant", cell.name())
      .set("framework", framework ? Value(framework_name(cell.variant.framework)) : Value())
      .set("backend", text_or_null(cell.variant.backend))
      .set("cpu", text_or_null(cell.variant.cpu))
      .set("torch", version_json(cell.needs.torch))
      .set("cuda", version_json(cell.needs.cuda))
      .set("ptxas", version_json(cell.needs.ptxas))
      .set("python", version_json(cell.python))
      .set("standard", cell.compiled() ? Value(cell.binaries[0].standard) : Value())
      .set("archs", to_strings(cell.archs()))
      .set("notes", cell.notes)
      .set("targets", targets_json(cell))
      .set("skipped", skipped_json(cell))
      .set("units", units);
}

std::string binary_text(const CellBinary& binary) {
  Strings traits{count_of(binary.units.size(), "source")};
  if (binary.needs.torch) traits.push_back("Torch " + binary.needs.torch->str());
  traits.push_back(fmt::format("C++{}", binary.standard));
  if (!binary.archs().empty()) traits.push_back("archs " + join(to_strings(binary.archs()), " "));
  if (!binary.groups.empty()) traits.push_back("groups " + join(binary.groups, " "));
  const std::string title = binary.spec->is_static ? binary.spec->name + " (static)" : binary.path;
  return (binary.spec->in_variant ? "" : title + ": ") + join(traits, ", ");
}

std::string cell_text(const Cell& cell, const std::vector<Sharing>& sharing) {
  Strings rows{"  " + cell.name()};
  for (const CellBinary& binary : cell.binaries) rows.push_back(binary_text(binary));
  if (!cell.compiled()) rows.emplace_back("nothing to compile");
  std::map<std::string, Strings> groups;
  const auto units = units_of(cell);
  for (size_t i = 0; i < units.size(); ++i) {
    const auto& [framework_headers, object, device] = sharing[i];
    const std::string& path = units[i].second->path;
    if (!object.empty()) groups["shares with " + object].push_back(path);
    if (!device.empty()) groups["shares ptxas, if equal, with " + device].push_back(path);
  }
  for (const auto& [title, paths] : groups) {
    rows.push_back(fmt::format(
        "{}: {}", title, paths.size() > 2 ? count_of(paths.size(), "source") : join(paths, ", ")));
  }
  for (const auto& [target, reason] : cell.skips) {
    if (!reason.empty()) rows.push_back(fmt::format("{} is skipped: {}", target->name, reason));
  }
  append(rows, cell.notes);
  return join(rows, "\n      ") + "\n";
}

int plan(const MatrixOptions& options) {
  const auto projects = plan_projects(options);
  Strings variants;
  Value cells = Value::list();
  Value elsewhere = Value::list();
  std::string text;
  for (const PlannedProject& planned : projects) {
    const Matrix& matrix = planned.matrix;
    const auto sharing = forecast_sharing(matrix.cells);
    text += fmt::format("{}: {}\n", planned.project.name, count_of(matrix.cells.size(), "cell"));
    for (size_t i = 0; i < matrix.cells.size(); ++i) {
      variants.push_back(matrix.cells[i].name());
      if (options.json) {
        cells.push(cell_json(matrix.cells[i], sharing[i]));
      } else {
        text += cell_text(matrix.cells[i], sharing[i]);
      }
    }
    for (const auto& [name, reason] : matrix.left_out) {
      text += fmt::format("  left out {}: {}\n", name, reason);
    }
    for (const auto& [name, reason] : other_systems(planned.project)) {
      text += fmt::format("  elsewhere {}: {}\n", name, reason);
      elsewhere.push(Value::table()
                         .set("project", planned.project.name)
                         .set("name", name)
                         .set("reason", reason));
    }
  }
  print(options.json ? to_json(Value::table()
                                   .set("variants", variants)
                                   .set("cells", cells)
                                   .set("left_out", left_out_json(projects))
                                   .set("elsewhere", elsewhere))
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
