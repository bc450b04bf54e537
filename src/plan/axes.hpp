// The values of each axis: from the flags, else from the project, else from the machine.
#pragma once

#include "base/error.hpp"
#include "plan/matrix.hpp"

namespace km {

template <class T>
const std::vector<T>& first_set(const std::vector<T>& a, const std::vector<T>& b) {
  return a.empty() ? b : a;
}

inline Version series_of(const Version& version) { return version.series(); }
inline PythonVersion series_of(const PythonVersion& version) { return version; }

// The host has one version, and a flag cannot conjure another.
template <class V>
std::vector<V> host_axis(const std::optional<V>& installed, const std::vector<V>& asked,
                         std::string_view name) {
  for (const V& version : asked) {
    if (installed && series_of(*installed) == series_of(version)) continue;
    throw InputError(fmt::format("{} {} was asked for, but this machine has {}", name,
                                 version.str(), installed ? installed->str() : "none"),
                     "drop the version, or drop `--toolchain host`");
  }
  return installed ? std::vector{*installed} : std::vector<V>{};
}

Strings cpus_of(const Project& project, const Selection& selection);
// Throws InputError if there is none.
std::vector<PythonVersion> pythons_of(const Project& project, const Selection& selection);
// An empty one stands for a cell that serves every Python with a GIL.
std::vector<std::optional<PythonVersion>> python_axis(const Project& project,
                                                      const Selection& selection);

// Throws, with its place in the manifest, for a version that the table lacks.
void check_named_versions(const Project& project, const Table& table);

}  // namespace km
