#include "project/build_toml.hpp"

#include "base/embedded.hpp"

namespace km {
namespace {

// Only edition 5 says what it is.
int detect_edition(const Value& manifest) {
  const Value general = manifest.find("general");
  if (const Value edition = general.find("edition")) {
    if (edition.integer() != 5) {
      edition.fail(fmt::format("cannot be {}", edition.integer()),
                   edition.integer() > 5 ? "this kernmill reads up to edition 5: upgrade it"
                                         : "write `edition = 5`, or remove the key");
    }
    return 5;
  }
  const Value binding = manifest.find(manifest.find("tvm-ffi") ? "tvm-ffi" : "torch");
  if (general.find("source") || manifest.find("torch-noarch") || binding.find("stable-abi") ||
      binding.find("cxx-flags") ||
      (general.find("version") && general.find("license") && binding)) {
    return 4;
  }
  if (general.find("backends") || general.find("version") || general.find("license")) return 3;
  const auto has_backend = [](const Value& kernel) { return bool(kernel.find("backend")); };
  const bool v2 = general.entries().size() > 1 ||
                  std::ranges::any_of(manifest.find("kernel").entries(), has_backend);
  return v2 ? 2 : 1;
}

bool is_git_url(std::string_view url) {
  if (has_any(url, {" ", "\n"})) return false;
  if (!has(url, "://")) return url.find('@') < url.find(':') && has(url, ":");
  return starts_with_any(url, {"http://", "https://", "git://", "ssh://", "git+ssh://",
                               "git+http://", "git+https://"});
}

std::string read_git_url(const Value& value) {
  if (value && !is_git_url(value.string())) {
    value.fail("is not a git URL", R"(write it like "https://host/owner/repo")");
  }
  return value.string_or("");
}

Strings read_paths(const Value& list, bool inside) {
  Strings paths;
  for (const Value& item : list.items()) {
    const fs::path path = replace_all(item.string(), "\\", "/");
    if (inside && !stays_inside(path)) {
      item.fail(fmt::format("names \"{}\", which is outside the project", path.string()),
                "move the file into the project, and give its path from the folder of build.toml");
    }
    std::string normal = path.lexically_normal();
    if (normal.size() > 1 && normal.ends_with('/')) normal.pop_back();
    paths.push_back(normal);
  }
  drop_repeats(paths);
  return paths;
}

Bounds read_bounds(const Value& min, const Value& max) {
  const Bounds bounds{min.optional_version(), max.optional_version()};
  if (bounds.min && bounds.max && bounds.min->series() > bounds.max->series()) {
    min.fail(fmt::format("is above `{}`", max.key()), "lower it, or raise the other");
  }
  return bounds;
}

// A key, and the editions that have it.
struct Key {
  const char* name;
  int since = 1;
  int until = 5;
};

class Reader {
 public:
  explicit Reader(const Value& manifest) : manifest_(manifest) {}

  Project read() {
    if (!manifest_.find("general")) {
      manifest_.find("general").fail("is missing", "add a `[general]` section with a `name`");
    }
    project_.edition = detect_edition(manifest_);
    allow(manifest_, {{"general"}, {"torch"}, {"kernel"}, {"tvm-ffi", 3}, {"torch-noarch", 4}});
    read_general(manifest_.find("general"));
    for (const Value& table : manifest_.find("kernel").entries()) read_kernel(table);
    read_framework();
    if (project_.edition <= 2) infer_backends();
    return std::move(project_);
  }

 private:
  void allow(const Value& table, const std::vector<Key>& keys) const {
    Strings names;
    for (const Key& key : keys) {
      if (key.since <= project_.edition && project_.edition <= key.until) {
        names.emplace_back(key.name);
      } else if (const Value value = table.find(key.name); value && key.since == 5) {
        value.fail("needs edition 5", "add `edition = 5` to [general]");
      }
    }
    table.allow_only(names);
  }

  // Required from edition `since` on.
  Value field(const Value& table, const char* key, int since, const char* example) const {
    return project_.edition >= since ? table.require(key, example) : table.find(key);
  }

  void read_general(const Value& general) {
    allow(general, {{"name"},
                    {"edition", 5},
                    {"version", 3},
                    {"license", 3},
                    {"backends", 3},
                    {"upstream", 3},
                    {"source", 4},
                    {"python-depends", 2},
                    {"kernel-depends", 5},
                    {"hub", 2},
                    {"cuda", 3},
                    {"xpu", 3},
                    {"neuron", 3},
                    {"tpu", 5},
                    {"universal", 2, 2},
                    {"cuda-minver", 2, 2},
                    {"cuda-maxver", 2, 2}});
    const Value name = general.require("name", "\"my-kernel\"");
    // Old editions named the Python module.
    project_.name = project_.edition <= 3 ? replace_all(name.string(), "_", "-") : name.string();
    if (!is_kernel_name(project_.name)) {
      const std::string fixed = replace_all(replace_all(lower(project_.name), "_", "-"), " ", "-");
      name.fail(fmt::format("cannot be \"{}\"", name.string()),
                is_kernel_name(fixed)
                    ? fmt::format("write \"{}\"", fixed)
                    : "use two or more lower-case letters, digits and dashes, a letter first");
    }
    if (const Value version = field(general, "version", 4, "1")) {
      project_.version = version.integer();
      if (project_.version < 0) version.fail("cannot be negative", "write `version = 1`");
    }
    project_.license = field(general, "license", 4, "\"Apache-2.0\"").string_or("unknown");
    const Value backends = field(general, "backends", 3, "[\"cuda\"]");
    project_.backends = backends.choices(known_backends());
    if (backends && project_.backends.empty())
      backends.fail("is empty", "name one, such as \"cuda\"");
    project_.upstream = read_git_url(general.find("upstream"));
    project_.source = read_git_url(general.find("source"));

    const Value hub = general.find("hub");
    hub.allow_only({"repo-id", "branch"});
    project_.repo_id = hub.find("repo-id").string_or("");
    hub.find("branch").string_or("");

    const Value cuda = general.find("cuda");
    allow(cuda, {{"minver"}, {"maxver"}, {"python-depends"}, {"kernel-depends", 5}});
    project_.cuda = project_.edition == 2
                        ? read_bounds(general.find("cuda-minver"), general.find("cuda-maxver"))
                        : read_bounds(cuda.find("minver"), cuda.find("maxver"));
    allow(general.find("xpu"), {{"python-depends"}, {"kernel-depends", 5}});
    allow(general.find("neuron"), {{"python-depends"}, {"kernel-depends", 5}});
    general.find("tpu").allow_only({"python-depends"});
    read_dependencies(general, "");
    for (const char* backend : {"cuda", "xpu", "neuron", "tpu"}) {
      read_dependencies(general.find(backend), backend);
    }
  }

  void read_dependencies(const Value& table, const std::string& backend) {
    const Value known = rules_.find("python-depends");
    const Strings allowed = known.find(backend.empty() ? "general" : backend).strings();
    for (const Value& item : table.find("python-depends").items()) {
      const std::string name = item.string();
      // Edition 2 had one list for all backends.
      if (project_.edition == 2 && contains(known.find("cuda").strings(), name)) {
        project_.dependencies["cuda"].python.push_back(name);
        continue;
      }
      if (!contains(allowed, name)) {
        std::string hint = "allowed here: " + (allowed.empty() ? "none" : join(allowed, ", "));
        for (const Value& scope : known.entries()) {
          if (!contains(scope.strings(), name)) continue;
          hint += fmt::format("; move \"{}\" to [general{}]", name,
                              scope.key() == "general" ? "" : "." + scope.key());
        }
        item.fail(fmt::format("has \"{}\", which the kernels loader would refuse", name), hint);
      }
      project_.dependencies[backend].python.push_back(name);
    }
    for (const Value& item : table.find("kernel-depends").items()) {
      item.allow_only({"repo-id", "version", "revision"});
      const Value version = item.find("version");
      if (bool(version) == bool(item.find("revision"))) {
        item.fail("needs exactly one of `version` and `revision`", "for example `version = 1`");
      }
      project_.dependencies[backend].kernels.push_back(
          {item.require("repo-id", "\"owner/name\"").string(),
           version ? std::optional(version.integer()) : std::nullopt,
           item.find("revision").string_or("")});
    }
  }

  static SourceTable read_sources(const Value& table) {
    return {.label = table.key(),
            .src = read_paths(table.find("src"), true),
            .include = read_paths(table.find("include"), false),
            .cxx_flags = table.find("cxx-flags").strings(),
            .origin = table};
  }

  void read_kernel(const Value& table) {
    SourceTable kernel = read_sources(table);
    std::vector<Key> keys{{"src"}, {"depends"}, {"include"}, {"backend", 2}, {"cxx-flags", 2}};
    std::string language;
    if (project_.edition == 1) {
      if (const Value value = table.find("language")) {
        language = value.choice({"cuda", "cuda-hipify", "metal"});
      }
      kernel.backend = language == "metal" ? "metal" : "cuda";
      append(keys, {{"language"}, {"rocm-archs"}});
    } else {
      kernel.backend =
          table.require("backend", "\"cuda\"").choice({"cpu", "cuda", "metal", "rocm", "xpu"});
    }
    const std::map<std::string, std::vector<Key>> by_backend{
        {"cuda", {{"cuda-capabilities"}, {"cuda-flags", 2}, {"cuda-minver", 2}}},
        {"rocm", {{"rocm-archs"}, {"hip-flags"}}},
        {"xpu", {{"sycl-flags"}}}};
    for (const auto& [backend, own] : by_backend) {
      if (backend == kernel.backend) append(keys, own);
      for (const Key& key : own) {
        if (backend == kernel.backend || project_.edition == 1 || !table.find(key.name)) continue;
        table.find(key.name).fail(
            fmt::format("is only for tables with `backend = \"{}\"`", backend),
            "remove it, or change the table's backend");
      }
    }
    allow(table, keys);
    table.require("src", "[\"kernel.cu\"]");
    kernel.depends =
        table.require("depends", "[\"torch\"]").choices(rules_.find("depends").strings());
    kernel.cuda_flags = table.find("cuda-flags").strings();
    kernel.cuda_minver = table.find("cuda-minver").optional_version();
    if (const Value archs = table.find("cuda-capabilities")) kernel.archs = archs.archs();
    project_.kernels.push_back(kernel);
    if (language == "cuda-hipify") {
      kernel.label += "_rocm";
      kernel.backend = "rocm";
      project_.kernels.push_back(kernel);
    }
  }

  void read_framework() {
    Value table;
    for (const char* name : {"torch", "tvm-ffi", "torch-noarch"}) {
      const Value candidate = manifest_.find(name);
      if (candidate && table) {
        candidate.fail(fmt::format("cannot stand beside [{}]", table.key()), "keep one of them");
      }
      if (candidate) table = candidate;
    }
    const bool universal = manifest_.find("general").find("universal").boolean_or(false) ||
                           (project_.edition == 1 && table.find("universal").boolean_or(false));
    if (!table && !universal && (project_.edition != 3 || !project_.kernels.empty())) {
      manifest_.fail("there is no framework table", "add [torch], [tvm-ffi] or [torch-noarch]");
    }
    if (table.key() == "torch") {
      allow(table, {{"src"},
                    {"include"},
                    {"pyext"},
                    {"cxx-flags", 4},
                    {"minver", 2},
                    {"maxver", 2},
                    {"stable-abi", 4},
                    {"universal", 1, 1}});
      project_.torch = read_bounds(table.find("minver"), table.find("maxver"));
      read_stable_abi(table.find("stable-abi"));
    } else if (table.key() == "tvm-ffi") {
      allow(table, {{"src"}, {"include"}, {"pyext"}, {"cxx-flags", 4}});
      table.require("src", "[\"tvm-ffi-ext/binding.cpp\"]");
      project_.framework = Framework::tvm_ffi;
    } else {
      read_noarch(table);
    }
    if (universal) project_.framework = Framework::noarch;
    project_.binding = read_sources(table);
    if (const Value pyext = table.find("pyext")) project_.pyext = pyext.strings();
    for (std::string& ending : project_.pyext) ending.erase(0, ending.find_first_not_of("*."));
  }

  // Upstream's parser wants underscores here, and its manual dashes.
  void read_noarch(const Value& table) {
    table.allow_only(
        {"pyext", "cuda-capabilities", "cuda_capabilities", "rocm-archs", "rocm_archs"});
    project_.framework = Framework::noarch;
    for (const Value& entry : table.entries()) {
      if (entry.key() == "pyext") continue;
      const std::string backend = entry.key().substr(0, 4);
      project_.noarch_archs[backend] =
          backend == "cuda" ? to_strings(entry.archs()) : entry.strings();
    }
  }

  void read_stable_abi(const Value& value) {
    if (value.type() == Value::Type::table) {
      if (project_.edition < 5)
        value.fail("as a table needs edition 5", "add `edition = 5` to [general]");
      value.allow_only(known_backends());
      for (const Value& entry : value.entries())
        project_.stable_abi[entry.key()] = stable_abi_version(entry);
    } else if (value) {
      for (const std::string& backend : known_backends())
        project_.stable_abi[backend] = stable_abi_version(value);
    }
  }

  void infer_backends() {
    if (project_.framework == Framework::noarch) {
      project_.backends = known_backends();
      std::erase(project_.backends, "tpu");
    }
    for (const SourceTable& table : project_.kernels)
      append_new(project_.backends, {table.backend});
    if (project_.backends.empty()) {
      manifest_.find("general").require("backends", "[\"cuda\"]");
    }
  }

  const Value& manifest_;
  const Value rules_ = parse_toml(embedded("build-toml.toml"), "data/build-toml.toml");
  Project project_;
};

}  // namespace

Project parse_build_toml(const Value& manifest) { return Reader(manifest).read(); }

}  // namespace km
