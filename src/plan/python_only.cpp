#include "plan/python_only.hpp"

namespace km {

bool falls_to_python(const Project& project, const std::string& backend) {
  const Strings& listed = project.wheel.python_only;
  return contains(listed, backend) ||
         (contains(listed, "") && !contains(project.matrix.backends, backend));
}

Matrix with_python_only(const Project& project, const Selection& selection,
                        const std::function<Matrix(const Selection&)>& compiled) {
  if (project.wheel.python_only.empty()) return compiled(selection);
  const Axes& asked = selection.axes;
  Selection rest = selection;
  rest.axes.backends.clear();
  Strings backends;
  for (const std::string& backend : asked.backends)
    (falls_to_python(project, backend) ? backends : rest.axes.backends).push_back(backend);
  const bool nothing_else = !backends.empty() && rest.axes.backends.empty();
  Matrix matrix = nothing_else ? Matrix() : compiled(rest);

  // Unasked, they come only with the whole matrix, and never in place of it.
  const bool whole = asked.backends.empty() && asked.torch.empty() && asked.cuda.empty() &&
                     selection.targets.empty() && !selection.one_wheel;
  if (!selection.variants.empty() || (whole && !matrix.cells.empty()))
    append_new(backends, project.wheel.python_only);
  for (const std::string& backend : backends)
    matrix.cells.push_back({&project, {.framework = Framework::noarch, .backend = backend}});
  return matrix;
}

}  // namespace km
