#include "plan/axes.hpp"

#include "base/machine.hpp"

namespace km {
namespace {

bool uses_full_python(const Project& project, const Selection& selection) {
  return selection.product != Product::hub &&
         std::ranges::any_of(project.targets, [&](const BinarySpec& target) {
           return target.full_python() &&
                  (selection.targets.empty() || contains(selection.targets, target.name));
         });
}

bool uses_limited_python(const Project& project, const Selection& selection) {
  return selection.product != Product::hub &&
         ((project.hub && project.framework == Framework::torch) ||
          std::ranges::any_of(project.targets, [&](const BinarySpec& target) {
            return target.abi3 &&
                   (selection.targets.empty() || contains(selection.targets, target.name));
          }));
}

InputError located(const Value& item, const InputError& error) try {
  item.fail(fmt::format("cannot be built: {}", error.what()), error.hint());
} catch (const InputError& placed) {
  return placed;
}

template <class Lookup>
void check_versions(const std::vector<Value>& items, const Table& table, Lookup lookup) {
  for (const Value& item : items) {
    try {
      (table.*lookup)(item.version());
    } catch (const NewerVersion& newer) {
      throw NewerVersion(located(item, newer), newer.is_torch, newer.version);
    } catch (const InputError& error) {
      throw located(item, error);
    }
  }
}

}  // namespace

Strings cpus_of(const Project& project, const Selection& selection) {
  return first_set(first_set(selection.axes.cpus, selection.host ? Strings{} : project.matrix.cpus),
                   {host_cpu()});
}

std::vector<PythonVersion> pythons_of(const Project& project, const Selection& selection) {
  const auto& named = first_set(selection.axes.python, project.matrix.python);
  if (!named.empty()) return named;
  if (selection.active_python) return {*selection.active_python};
  throw InputError(
      fmt::format("{} depends on Python's version, and there is no python3 on PATH", project.name),
      "name one with --python, or with `python` in [tool.kernmill.matrix]");
}

bool has_python_axis(const Project& project, const Selection& selection) {
  return uses_full_python(project, selection) ||
         (selection.product != Product::hub && selection.tag_each_python);
}

std::vector<std::optional<PythonVersion>> python_axis(const Project& project,
                                                      const Selection& selection) {
  const auto& host = selection.host;
  const bool limited = uses_limited_python(project, selection);
  std::vector<PythonVersion> named = first_set(selection.axes.python, project.matrix.python);
  const bool threads_differ =
      host && (is_free_threaded(host->python) ||
               std::ranges::any_of(selection.axes.python, is_free_threaded));
  if (host && (uses_full_python(project, selection) || (limited && threads_differ))) {
    named = host_axis(host->python, selection.axes.python, "Python");
  } else if (host && limited) {
    std::erase_if(named, is_free_threaded);
  }
  const bool each = has_python_axis(project, selection);
  if (named.empty() && each) named = pythons_of(project, selection);
  std::vector<std::optional<PythonVersion>> axis;
  for (const PythonVersion& python : named) {
    append_new(axis,
               {each || (limited && python.free_threaded) ? std::optional(python) : std::nullopt});
  }
  return axis.empty() ? decltype(axis)(1) : axis;
}

void check_named_versions(const Project& project, const Table& table) {
  check_versions(project.matrix_origin.find("torch").items(), table, &Table::torch_series);
  check_versions(project.matrix_origin.find("cuda").items(), table, &Table::cuda_series);
  check_versions(project.ptxas_origin.entries(), table, &Table::cuda_series);
}

}  // namespace km
