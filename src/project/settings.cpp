#include "project/settings.hpp"

#include "base/error.hpp"
#include "project/distribution.hpp"
#include "project/misspellings.hpp"
#include "project/project.hpp"
#include "project/publish_settings.hpp"
#include "project/source_tree.hpp"

namespace km {
namespace {

// Without a build.toml, the targets say what the project is built on.
void describe_by_targets(Project& project) {
  project.framework = project.has_target(BinaryKind::torch)     ? Framework::torch
                      : project.has_target(BinaryKind::tvm_ffi) ? Framework::tvm_ffi
                                                                : Framework::noarch;
  project.backends = {"cpu"};
  std::optional<Version> floor;
  bool stable = true;
  for (const BinarySpec& target : project.targets) {
    if (target.cuda || contains(target.backends, "cuda")) append_new(project.backends, {"cuda"});
    if (target.kind == BinaryKind::torch && !target.stable_abi) stable = false;
    floor = std::max(floor, target.stable_abi);
  }
  if (stable && floor) project.stable_abi = {{"cpu", *floor}, {"cuda", *floor}};
}

// Without a CUDA cell, these settings would have no effect.
void refuse_cuda_conditions(const Value& table) {
  for (const Value& entry : table.find("when").entries()) {
    if (is_one_of(read_condition(entry, {"cpu", "cuda"}).compute, {"", "cpu"})) continue;
    entry.fail("never holds, because no target is built for CUDA",
               R"(set `backends = ["cuda"]` on the target, or `cuda = true` for the headers too)");
  }
  for (const Value& group : table.find("groups").entries()) refuse_cuda_conditions(group);
}

// A project that uses CUDA gets a CPU wheel only if a target asks for one.
Strings default_backends(const Project& project) {
  const bool cpu_too = std::ranges::any_of(
      project.targets, [](const BinarySpec& target) { return contains(target.backends, "cpu"); });
  return cpu_too ? project.backends : Strings{project.backends.back()};
}

// The cells are those of build.toml, so its framework must serve the targets too.
void check_extra_targets(const Project& project) {
  for (const BinarySpec& target : project.targets) {
    const bool torch = target.kind == BinaryKind::torch;
    if (project.framework == Framework::noarch ||
        (torch && project.framework != Framework::torch)) {
      target.main().origin.fail("does not fit the framework of build.toml",
                                "move it into a project of its own");
    }
    if (torch && !target.stable_abi && !project.stable_abi.empty()) {
      target.main().origin.fail("is tied to one Torch, but build.toml has `stable-abi`",
                                "set `stable-abi` on this target too");
    }
  }
}

void read_matrix(const Value& matrix, Project& project) {
  matrix.allow_only({"torch", "cuda", "backends", "cpu", "archs", "python", "cxx-abi", "exclude",
                     "tvm-ffi", "from-lock"});
  project.matrix_origin = matrix;
  project.matrix = {.torch = matrix.find("torch").versions(),
                    .cuda = matrix.find("cuda").versions(),
                    .backends = matrix.find("backends").choices(project.backends),
                    .cpus = matrix.find("cpu").choices(known_cpus()),
                    .archs = matrix.find("archs").archs(),
                    .cxx_abis = matrix.find("cxx-abi").choices(known_cxx_abis())};
  for (const Value& item : matrix.find("python").items()) {
    append_new(project.matrix.python, {python_version(item)});
  }
  if (!project.matrix.cxx_abis.empty() && project.framework != Framework::torch)
    matrix.find("cxx-abi").fail("is Torch's, but nothing here is built on Torch", "remove it");
  project.exclude = parse_exclusions(matrix.find("exclude"), project.matrix);
  project.tvm_ffi = matrix.find("tvm-ffi").optional_version();
  for (const Value& axis : matrix.entries()) {
    if (axis.type() == Value::Type::list && axis.items().empty())
      axis.fail("is empty", "name a value, or remove the key");
  }
  if (const Value lock = matrix.find("from-lock")) {
    if (matrix.find("torch")) lock.fail("cannot stand beside `torch`", "keep one of them");
    if (project.framework != Framework::torch) {
      lock.fail("gives a Torch version, but nothing here is built on Torch", "remove it");
    }
    project.lock_setting = lock;
  }
}

Strings platform_list(const Value& list) {
  if (list.items().empty()) list.fail("is empty", "name a platform, or remove the key");
  return list.choices(
      {"x86_64-linux", "aarch64-linux", "aarch64-darwin", "x86_64-windows", "aarch64-windows"});
}

void read_platforms(const Value& platforms, Project& project) {
  if (platforms.type() == Value::Type::table) {
    platforms.allow_only(project.backends);
    for (const Value& entry : platforms.entries())
      project.platforms[entry.key()] = platform_list(entry);
  } else if (platforms) {
    for (const std::string& backend : project.backends)
      project.platforms[backend] = platform_list(platforms);
  }
}

void check_python_only(const Project& project) {
  const Value setting = project.wheel.origin.find("python-only");
  if (!project.wheel.python_only.empty() && (project.hub || project.targets.empty())) {
    setting.fail("is only for a project whose targets are all that it compiles",
                 project.hub ? "remove it; in build.toml, list a backend with no kernel table"
                             : "remove it; with no targets, the wheel has only Python anyway");
  }
  for (const std::string& backend : project.wheel.python_only) {
    if (!contains(project.matrix.backends, backend)) continue;
    setting.fail(fmt::format("has {}, for which the targets are compiled", backend),
                 "remove it, or write `python-only = true` for a wheel that any machine can use");
  }
}

// A kernel's table names each file, so each generated one stands in for itself.
void find_generated_kernel_files(Project& project) {
  for (const SourceGroup& table : project.kernel.groups) {
    for (const std::string& path : table.files) {
      if (is_source(path) && project.generators.make(path)) project.generators.add_stand_in(path);
    }
  }
}

void read_ptxas(const Value& table, Project& project) {
  project.ptxas_origin = table;
  for (const Value& entry : table.entries()) {
    const auto toolkit = Version::parse(entry.key());
    if (!toolkit || toolkit->size() != 2) {
      entry.fail("is not named by a CUDA version", R"(write both in quotes: "12.6" = "12.8")");
    }
    const Version newer = entry.version().series();
    // A runtime loads the machine code of its own major version only.
    if (newer <= *toolkit || newer.major() != toolkit->major()) {
      entry.fail(fmt::format("cannot be {}", newer.str()),
                 fmt::format("name a later release of CUDA {}", toolkit->major()));
    }
    project.ptxas[*toolkit] = newer;
  }
}

}  // namespace

std::string checked_platform(const std::string& text, const std::string& where) {
  constexpr std::string_view kFamily = "manylinux_2_";
  if (text == "linux" || (text.starts_with(kFamily) && parse_number(text.substr(kFamily.size()))))
    return text;
  throw InputError(fmt::format("{} cannot be \"{}\"", where, text),
                   R"(write "linux", or a policy like "manylinux_2_28", without the CPU)");
}

WheelSettings parse_wheel_settings(const Value& table) {
  table.allow_only({"python-tags", "platform", "before-pack", "native-files", "max-size",
                    "variant-wheels", "python-only", "own-requirements"});
  own_requirements(table);  // for its errors
  WheelSettings settings{.variant_wheels = table.find("variant-wheels").boolean_or(false),
                         .origin = table};
  if (const Value tags = table.find("python-tags")) {
    settings.tag_each_python = tags.choice({"widest", "each"}) == "each";
  }
  if (const Value platform = table.find("platform")) {
    settings.platform = checked_platform(platform.string(), platform.where());
  }
  if (const Value hook = table.find("before-pack")) {
    if (hook.type() != Value::Type::list || hook.items().empty()) {
      hook.fail("must list a program and its arguments",
                R"(write it like ["python3", "scripts/hook.py"])");
    }
    settings.before_pack = hook.strings();
  }
  if (const Value files = table.find("native-files")) settings.native_files = files.strings();
  for (const Value& item : table.find("native-files").items()) {
    if (has(replace_all(item.string(), "{arch}", ""), "{"))
      item.fail("has an unknown placeholder", "did you mean `{arch}`? It is the only one");
  }
  if (const Value size = table.find("max-size")) {
    settings.max_size = parse_size(size.string());
    if (!settings.max_size) size.fail("is not a size", R"(write it like "100M" or "1.5G")");
  }
  if (const Value only = table.find("python-only"); only.type() == Value::Type::boolean) {
    if (only.boolean_or(false)) settings.python_only = {""};
  } else {
    settings.python_only = only.choices(known_backends());
  }
  return settings;
}

Strings own_requirements(const Value& table) {
  return table.find("own-requirements").choices({"torch", "apache-tvm-ffi"});
}

void apply_settings(const Value& pyproject, Project& project) {
  const Value settings = pyproject.find("tool").find("kernmill");
  Strings keys{"matrix", "toolchains", "audit", "test", "strict", "defaults", "targets", "wheel"};
  append(keys, distribution_settings());
  append(keys, {"publish", "platforms", "ptxas", "load-check", "generate"});
  settings.allow_only(keys);
  check_setting_keys(pyproject);
  parse_publish_settings(settings.find("publish"));  // for its errors
  project.strict = settings.find("strict").boolean_or(false);
  project.wheel = parse_wheel_settings(settings.find("wheel"));
  project.targets = parse_targets(settings);
  project.generators = parse_generators(settings.find("generate"));
  find_generated_kernel_files(project);
  check_include_folders(settings, project.root, project.generators);
  SourceTree tree(project.root);
  find_sources(project.targets, tree, project.generators);
  if (project.hub) {
    check_extra_targets(project);
  } else {
    describe_by_targets(project);
  }
  if (!contains(project.backends, "cuda")) {
    refuse_cuda_conditions(settings.find("defaults"));
    for (const Value& table : settings.find("targets").entries()) refuse_cuda_conditions(table);
  }
  read_matrix(settings.find("matrix"), project);
  read_platforms(settings.find("platforms"), project);
  read_ptxas(settings.find("ptxas"), project);
  project.load_check = settings.find("load-check").boolean_or(true);
  if (!project.hub && project.matrix.backends.empty()) {
    project.matrix.backends = default_backends(project);
  }
  check_python_only(project);
  if (const Value table = settings.find("toolchains")) {
    project.toolchain_table = project.root / table.string();
    if (!is_file(project.toolchain_table)) {
      table.fail(fmt::format("names {}, which is not a file", table.string()),
                 "the path is relative to the folder of pyproject.toml");
    }
  }
}

}  // namespace km
