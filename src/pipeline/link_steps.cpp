// A pinned GCC is newer than the C++ runtime of manylinux_2_28. The link therefore sees, in order:
// the objects, a little glue, a libstdc++.so.6 cut off at that platform's version, and only then
// the new libstdc++.a, whose members stay private to the library.
//
// A target's `link-flags` must mean what they mean to gcc. So our own options come before them, and
// none hides what the user's files export, as a version script or `--exclude-libs,ALL` would.
#include "pipeline/link_steps.hpp"

#include "base/embedded.hpp"
#include "base/error.hpp"
#include "base/machine.hpp"
#include "pipeline/flag_runs.hpp"
#include "pipeline/link_cpu.hpp"
#include "pipeline/link_device.hpp"
#include "pipeline/link_runtime.hpp"

namespace km {
namespace {

// All, or at least that runtime. The linker's own `-static` says neither.
bool links_statically(const Goal& goal, std::string_view runtime = {}) {
  return std::ranges::any_of(parse_flags(goal.binary.link_flags()), [&](const Flag& flag) {
    return flag.has(kLinksStatically) && !flag.forwarded &&
           (!has(flag.name, "-lib") || flag.name == runtime);
  });
}

Strings driver(const Goal& goal, const std::string& program, const Strings& args) {
  Strings argv{program};
  if (goal.toolchain.pinned()) argv.emplace_back("-no-canonical-prefixes");
  append(argv, args);
  return argv;
}

// With no `model`, an empty library: it only leaves its name in the list of needed ones.
Input add_stub(Graph& graph, const Goal& goal, const std::string& soname, const fs::path& model,
               FileDigests& digests) {
  Step link = new_step(goal, "stub", soname);
  link.argv = driver(goal, goal.cc(),
                     {"-shared", "-nostdlib", "-Wl,-soname," + soname, "stub.s", "-o", soname});
  link.outputs = {soname};
  if (model.empty()) {
    link.inputs = {{.name = "stub.s", .text = stub_source({}).assembly}};
  } else {
    Step source = new_step(goal, "stub", soname);
    source.detail = "source";
    source.argv = {"stub-source", goal.program, digests.of(model)};
    source.outputs = {"stub.s", "stub.map"};
    source.action = [model](const fs::path& dir) {
      const StubSource stub = stub_source(read_elf(model).exports);
      write_file(dir / "stub.s", stub.assembly);
      write_file(dir / "stub.map",
                 stub.version_script.empty() ? "{ global: *; };" : stub.version_script);
      return std::string();
    };
    const StepId id = add_step(graph, std::move(source));
    link.inputs = {{"stub.s", Output{id, 0}}, {"stub.map", Output{id, 1}}};
    link.argv.emplace_back("-Wl,--version-script=stub.map");
  }
  return {soname, Output{add_step(graph, std::move(link))}};
}

Input add_glue(Graph& graph, const Goal& goal) {
  Step step = new_step(goal, "stub", "runtime glue");
  step.argv = driver(goal, goal.cxx(),
                     {"-O2", "-fPIC", "-ffunction-sections", "-c", "glue.cpp", "-o", "glue.o"});
  step.inputs = {{.name = "glue.cpp", .text = std::string(embedded("templates/runtime_glue.cpp"))}};
  step.outputs = {"glue.o"};
  return {"glue.o", Output{add_step(graph, std::move(step))}};
}

bool wants_debug_information(const Goal& goal, const std::vector<const Unit*>& units) {
  return has_effect(goal.binary.link_flags(), kDebugs) ||
         std::ranges::any_of(units, [&](const Unit* unit) {
           return !spelling_of(goal.own_flags(*unit), kDebugs).empty();
         });
}

// -Xlinker, since a path may hold a comma.
Strings dynamic_flags(const Goal& goal, const LinkLibraries& libraries) {
  Strings flags;
  const CellBinary& binary = goal.binary;
  if (binary.spec->kind == BinaryKind::library) {
    flags = {"-Xlinker", "-soname=" + fs::path(binary.path).filename().string()};
  }
  if (const Strings path = search_path(goal, libraries); !path.empty()) {
    append(flags, {"-Wl,--enable-new-dtags", "-Xlinker", "-rpath=" + join(path, ":")});
  }
  return flags;
}

void add_own_flags(Step& link, const Goal& goal, const LinkLibraries& libraries) {
  Strings flags = with_root(goal.binary.link_flags());
  // It would find the pinned compiler's, which is too new. Ours follows.
  if (goal.toolchain.pinned() && !has_effect(flags, kTakesArchives)) std::erase(flags, "-lstdc++");
  append(link.argv, flags);
  // An empty stub defines nothing. The audit holds undefined symbols to the real library.
  const auto is_empty = [](const StubbedLibrary& library) { return library.model.empty(); };
  if (has_effect(flags, kForbidsUndefined) && std::ranges::any_of(libraries.stubbed, is_empty))
    link.argv.emplace_back("-Wl,-z,undefs");
  for (const std::string& name : libraries.searched) link.argv.push_back("-l" + name);
  // A pinned compiler searches only its own folders.
  const bool reads_more = !goal.binary.link_flags().empty() ||
                          (!libraries.searched.empty() && !goal.toolchain.pinned());
  if (reads_more && link.uncached.empty()) link.uncached = "its flags may name any file";
}

void add_input(Step& link, Input input) {
  link.argv.push_back(input.name);
  link.inputs.push_back(std::move(input));
}

// The linker reads the toolkit's own files where they suit the cell's CPU, which saves two steps
// each.
void add_offered(Graph& graph, Step& link, const Goal& goal, const LinkLibraries& libraries,
                 FileDigests& digests) {
  for (const StubbedLibrary& library : libraries.offered) {
    if (goal.binary.needs.cpu != host_cpu()) {
      add_input(link, add_stub(graph, goal, library.soname, library.model, digests));
      continue;
    }
    link.argv.push_back(toolkit_file(goal, library.model));
    // A host's may be the library itself, of hundreds of megabytes.
    if (!goal.toolchain.pinned())
      link.tool += fmt::format(" {} {}", library.soname, fs::file_size(library.model));
  }
}

void add_pinned_runtimes(Graph& graph, Step& link, const Goal& goal, FileDigests& digests) {
  const Compiler& gcc = goal.toolchain.gcc;
  if (!links_statically(goal, "-static-libstdc++")) {
    add_input(link, add_glue(graph, goal));
    add_input(link, add_stub(graph, goal, "libstdc++.so.6", gcc.libstdcxx, digests));
  }
  // libgcc.a first, for the helpers that an old libgcc_s lacks; it holds no unwinder.
  append(link.argv, {"-l:libstdc++.a", "-lgcc"});
  if (links_statically(goal, "-static-libgcc")) return;
  add_input(link, add_stub(graph, goal, "libgcc_s.so.1", gcc.libgcc, digests));
  append(link.argv, {"-nodefaultlibs", "-lc", "-lgcc"});
}

Linked add_checked_link(Graph& graph, const Goal& goal, Step link) {
  // A link writes one map, so a target that asks for its own is linked twice.
  std::optional<Step> own;
  if (has_effect(goal.binary.link_flags(), kWritesMap)) {
    own = link;
    link.detail = "map";
  }
  link.argv.emplace_back("-Wl,-Map=link.map,--cref,--no-demangle");
  link.outputs.emplace_back("link.map");
  const StepId checked = add_step(graph, std::move(link));
  return {{own ? add_step(graph, std::move(*own)) : checked, 0},
          add_link_check(graph, goal, checked)};
}

Input object_input(const std::string& folder, const Unit& unit, Output object) {
  return {folder + '/' + unit.path + ".o", object};
}

Linked add_archive(Graph& graph, const Goal& goal, const std::vector<Output>& objects) {
  Step step = new_step(goal, "link", goal.binary.spec->name);
  const std::string gcc = goal.cc();
  // `q` keeps members of the same name, and `D` leaves out times and owners.
  step.argv = {goal.toolchain.pinned() ? gcc + "-ar" : find_program("ar").string(), "qcsD",
               "library.a"};
  if (step.argv[0].empty()) throw Error("there is no `ar` on PATH", "install binutils");
  for (size_t i = 0; i < objects.size(); ++i)
    add_input(step, object_input("obj", goal.binary.units[i], objects[i]));
  step.outputs = {"library.a"};
  const StepId id = add_step(graph, std::move(step));
  return {{id, 0}, id};
}

// With those of the static libraries, whose device code is linked here.
std::vector<UnitObject> all_objects(const Goal& goal, const std::vector<Output>& objects,
                                    const std::vector<Sibling>& siblings) {
  std::vector<UnitObject> all;
  all.reserve(objects.size());
  const auto add = [&](const std::string& folder, const CellBinary& binary, const auto& outputs) {
    for (size_t i = 0; i < outputs.size(); ++i)
      all.push_back({&binary.units[i], object_input(folder, binary.units[i], outputs[i])});
  };
  add("obj", goal.binary, objects);
  for (size_t i = 0; i < siblings.size(); ++i) {
    if (siblings[i].binary->spec->is_static)
      add(fmt::format("static{}", i), *siblings[i].binary, siblings[i].objects);
  }
  return all;
}

// An archive must come before those that it uses, which the manifest lists first.
void add_siblings(Step& link, const std::vector<Sibling>& siblings) {
  for (size_t i = siblings.size(); i-- > 0;) {
    const BinarySpec& spec = *siblings[i].binary->spec;
    if (!spec.is_static) continue;
    // Nothing refers to the files that register a framework's operators.
    const bool whole = spec.kind != BinaryKind::library;
    if (whole) link.argv.emplace_back("-Wl,--whole-archive");
    add_input(link, {fmt::format("static{}/lib{}.a", i, replace_all(spec.name, "/", "_")),
                     siblings[i].library});
    if (whole) link.argv.emplace_back("-Wl,--no-whole-archive");
  }
  for (const Sibling& sibling : siblings) {
    if (!sibling.binary->spec->is_static)
      add_input(link, {"lib/" + sibling.binary->path, sibling.library});
  }
}

}  // namespace

Linked add_link_steps(Graph& graph, const Goal& goal, const std::vector<Output>& objects,
                      const std::vector<Sibling>& siblings, FileDigests& digests) {
  if (goal.binary.spec->is_static) return add_archive(graph, goal, objects);
  const std::vector<UnitObject> units = all_objects(goal, objects, siblings);
  const Toolchain& toolchain = goal.toolchain;
  const BinarySpec* spec = goal.binary.spec;
  const bool program = spec->kind == BinaryKind::executable;
  const LinkLibraries libraries = link_libraries(goal);
  Step link = new_step(goal, "link", spec->name);
  link.argv = driver(goal, toolchain.pinned() ? goal.cc() : goal.cxx(),
                     {"-o", "library.so", "-Wl,-z,noexecstack",
                      fmt::format("-Wl,--exclude-libs,{}", kPrivateArchives), "-Wl,--gc-sections"});
  if (!program || !links_statically(goal)) link.argv.emplace_back(program ? "-pie" : "-shared");
  append(link.argv, dynamic_flags(goal, libraries));
  if (!spec->defaults.binding_flag.empty()) link.argv.push_back(spec->defaults.binding_flag);
  append(link.argv, this_cpu_marks(goal));
  if (program) link.argv.emplace_back("-Wl,--allow-shlib-undefined");
  const std::vector<const Unit*> unlike = one_for_each_flags(units, &UnitObject::unit);
  // libstdc++.a brings megabytes of its own.
  if (!wants_debug_information(goal, unlike)) link.argv.emplace_back("-Wl,--strip-debug");
  for (const Unit* unit : unlike) {
    if (!spelling_of(goal.own_flags(*unit), kHostLto).empty())
      link.uncached = "with -flto the link runs the assembler, which may read any file";
  }
  link.outputs = {"library.so"};
  link.seconds = 1;
  link.memory = uint64_t{512} << 20;
  const auto add = [&](Input input) { add_input(link, std::move(input)); };
  for (size_t i = 0; i < objects.size(); ++i) add(units[i].object);

  const auto device = add_device_link(graph, goal, units, libraries, digests);
  if (device) {
    add(device->object);
    link.tool += graph[device->object.from->step].tool;
  }

  if (toolchain.cuda) link.tool += toolchain.cuda->id;
  const auto add_stubs = [&](bool if_used) {
    link.argv.emplace_back(if_used ? "-Wl,--as-needed" : "-Wl,--no-as-needed");
    for (const StubbedLibrary& library : libraries.stubbed) {
      if (library.if_used != if_used) continue;
      add(add_stub(graph, goal, library.soname, library.model, digests));
    }
  };
  add_stubs(false);
  add_siblings(link, siblings);
  add_own_flags(link, goal, libraries);
  if (device) append(link.argv, device->archives);
  for (const fs::path& archive : libraries.toolkit_archives) {
    link.argv.push_back(toolkit_file(goal, archive));
    link.tool += digests.of(archive);
  }
  append(link.argv, libraries.archives);
  add_stubs(true);
  add_offered(graph, link, goal, libraries, digests);
  if (toolchain.pinned()) add_pinned_runtimes(graph, link, goal, digests);
  append(link.argv, {"-lm", "-lpthread", "-ldl", "-lrt"});
  if (toolchain.pinned() && !links_statically(goal, "-static-libstdc++"))
    return add_checked_link(graph, goal, std::move(link));
  const StepId id = add_step(graph, std::move(link));
  return {{id, 0}, id};
}

}  // namespace km
