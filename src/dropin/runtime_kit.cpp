#include "dropin/runtime_kit.hpp"

#include "base/embedded.hpp"
#include "base/error.hpp"
#include "pipeline/link_runtime.hpp"

namespace km {
namespace {

void run_tool(const Compiler& gcc, const fs::path& dir, Strings argv) {
  argv[0] = fs::path(gcc.tree.dir) / argv[0];
  const Exit exit = run({.argv = argv, .env = base_environment("/usr/bin:/bin"), .cwd = dir});
  if (!exit.ok()) throw Error(fmt::format("{} failed\n{}", argv[0], exit.output));
}

}  // namespace

void make_stub(const Compiler& gcc, const fs::path& file, const std::string& soname,
               const fs::path& model) {
  const fs::path dir = file.parent_path();
  const StubSource stub =
      stub_source(model.empty() ? std::vector<ElfSymbol>() : read_elf(model).exports);
  write_file(dir / "stub.s", stub.assembly);
  write_file(dir / "stub.map",
             stub.version_script.empty() ? "{ global: *; };" : stub.version_script);
  run_tool(gcc, dir,
           {gcc.cc, "-shared", "-nostdlib", "-Wl,-soname," + soname, "stub.s",
            "-Wl,--version-script=stub.map", "-o", file});
  for (const char* name : {"stub.s", "stub.map"}) fs::remove(dir / name);
}

void make_runtime_kit(const Compiler& gcc, const fs::path& dir) {
  write_file(dir / "glue.cpp", embedded("templates/runtime_glue.cpp"));
  run_tool(gcc, dir,
           {gcc.cxx, "-O2", "-fPIC", "-ffunction-sections", "-c", "glue.cpp", "-o", kKitGlue});
  // By other names than their own, so that no program of the build ever loads them.
  make_stub(gcc, dir / "stdc++.stub", "libstdc++.so.6", gcc.libstdcxx);
  make_stub(gcc, dir / "gcc_s.stub", "libgcc_s.so.1", gcc.libgcc);
  // Its debug information would add megabytes to a library.
  const std::string tools = gcc.cc.substr(0, gcc.cc.rfind('-') + 1);
  const fs::path archive = gcc.libstdcxx.parent_path() / "libstdc++.a";
  run_tool(gcc, dir, {tools + "strip", "--strip-debug", archive, "-o", "libstdc++.a"});
  write_file(dir / "libstdc++.so",
             fmt::format("INPUT(AS_NEEDED({0}/stdc++.stub) {0}/libstdc++.a)\n", dir.native()));
  // libgcc.a first, for the helpers that an old libgcc_s lacks; it holds no unwinder.
  write_file(dir / "libgcc_s.so",
             fmt::format("INPUT(-lgcc AS_NEEDED({}/gcc_s.stub))\n", dir.native()));
}

}  // namespace km
