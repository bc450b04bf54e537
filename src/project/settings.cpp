#include "project/settings.hpp"

namespace km {

void apply_settings(const Value& pyproject, Project& project) {
  const Value settings = pyproject.find("tool").find("kernmill");
  settings.allow_only({"matrix", "toolchains", "audit", "test"});
  const Value matrix = settings.find("matrix");
  matrix.allow_only({"torch", "cuda", "backends", "cpu", "archs"});
  project.matrix_origin = matrix;
  project.matrix = {.torch = matrix.find("torch").versions(),
                    .cuda = matrix.find("cuda").versions(),
                    .backends = matrix.find("backends").choices(project.backends),
                    .cpus = matrix.find("cpu").choices(known_cpus()),
                    .archs = matrix.find("archs").archs()};
  for (const Value& axis : matrix.entries()) {
    if (axis.items().empty()) axis.fail("is empty", "name a value, or remove the key");
  }
  if (const Value table = settings.find("toolchains")) {
    project.toolchain_table = project.root / table.string();
    if (!is_file(project.toolchain_table)) {
      table.fail(fmt::format("names {}, which is not a file", table.string()),
                 "the path is relative to the folder of pyproject.toml");
    }
  }
}

}  // namespace km
