#pragma once

#include "project/project.hpp"

namespace km {

// The project's CARD.md, rendered. Nothing if it has none, or has no `general.hub.repo-id`.
std::optional<std::string> render_card(const Project& project);

// The strings of a Python module's top-level `__all__` list.
Strings exported_names(std::string_view python);
Strings top_level_classes(std::string_view python);

}  // namespace km
