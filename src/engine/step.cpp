#include "engine/step.hpp"

namespace km {

std::string Step::label() const {
  return fmt::format("{} {}{}{}", kind, unit, detail.empty() ? "" : " ", detail);
}

const Mount* Step::mount_of(std::string_view path) const {
  while (path.starts_with("./")) path.remove_prefix(2);
  const std::string_view first = path.substr(0, path.find('/'));
  for (const Mount& mount : mounts) {
    if (mount.name == first) return &mount;
  }
  return nullptr;
}

std::string Step::real_path(std::string_view path) const {
  if (path.starts_with('/')) return std::string(path);
  const Mount* mount = mount_of(path);
  if (mount == nullptr) return {};
  return mount->dir + std::string(path.substr(path.find(mount->name) + mount->name.size()));
}

std::string Step::unit_id() const { return join({origin, cell, unit}, "\n"); }

std::vector<StepId> Step::needs() const {
  std::vector<StepId> ids = after;
  for (const Input& input : inputs) {
    if (input.from) ids.push_back(input.from->step);
  }
  return ids;
}

}  // namespace km
