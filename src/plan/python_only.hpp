// The wheels of `python-only`: those of a project with targets that hold none of them.
#pragma once

#include "plan/matrix.hpp"

namespace km {

// Whether the project lets such a wheel stand in on the backend.
bool falls_to_python(const Project& project, const std::string& backend);

// Adds their cells to those that `compiled` plans for the rest of the selection.
Matrix with_python_only(const Project& project, const Selection& selection,
                        const std::function<Matrix(const Selection&)>& compiled);

}  // namespace km
