#include "audit/system_libraries.hpp"

#include "audit/runtime.hpp"
#include "base/machine.hpp"

namespace km {

fs::path find_system_library(const std::string& name) {
  const std::string triple = host_cpu() + "-linux-gnu";
  for (const std::string& dir :
       Strings{"/lib/" + triple, "/usr/lib/" + triple, "/lib64", "/usr/lib64", "/usr/lib"}) {
    if (is_file(fs::path(dir) / name)) return fs::path(dir) / name;
  }
  return {};
}

bool system_exports(std::string_view symbol, bool cxx) {
  static const auto libraries = [] {
    std::vector<std::pair<bool, const ExportedNames*>> all;
    for (const std::string name :
         {"libc.so.6", "libm.so.6", "libpthread.so.0", "libdl.so.2", "librt.so.1", "libutil.so.1",
          "ld-linux-x86-64.so.2", "ld-linux-aarch64.so.1", "libgcc_s.so.1", "libstdc++.so.6"}) {
      if (const fs::path path = find_system_library(name); !path.empty())
        all.emplace_back(has_any(name, {"gcc", "++"}), &ExportedNames::of(path));
    }
    return all;
  }();
  return std::ranges::any_of(libraries, [&](const auto& library) {
    return (cxx || !library.first) && library.second->has(symbol);
  });
}

}  // namespace km
