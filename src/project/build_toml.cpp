// Reads every edition of build.toml that kernel-builder's projects use into one Project. A key is
// listed with the editions that have it, so that one from another edition gets an error that says
// so.
#include "project/build_toml.hpp"

#include "base/embedded.hpp"

namespace km {
namespace {

constexpr const char* kUpdateEdition =
    "write `edition = 6` in [general], and `language` for each kernel table's `backend`";

// Editions say what they are from 5 on.
int detect_edition(const Value& manifest) {
  const Value general = manifest.find("general");
  if (const Value edition = general.find("edition")) {
    const int64_t number = edition.integer();
    if (number < 5 || number > kNewestEdition) {
      edition.fail(fmt::format("cannot be {}", number),
                   number < 5 ? "remove the key: editions before 5 have none"
                              : fmt::format("this kernmill reads up to edition {}: upgrade it",
                                            kNewestEdition));
    }
    return static_cast<int>(number);
  }
  const Value binding = manifest.find(manifest.find("tvm-ffi") ? "tvm-ffi" : "torch");
  if (general.find("source") || manifest.find("torch-noarch") || binding.find("stable-abi") ||
      binding.find("cxx-flags") ||
      (general.find("version") && general.find("license") && binding)) {
    return 4;
  }
  if (general.find("backends") || general.find("version") || general.find("license")) return 3;
  general.fail("has no `backends`, as in editions 1 and 2, which are no longer read",
               "add `edition = 6`, `version`, `license` and `backends` to [general]; "
               "docs/projects.md shows the whole form");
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

// A key, and the first edition that has it.
struct Key {
  const char* name;
  int since = 3;
};

// What a kernel table is written in, and the keys that this adds to those of its family.
struct KernelLanguage {
  std::string name;
  std::string backend;
  std::vector<Key> keys;
};

const std::vector<KernelLanguage>& kernel_languages() {
  static const std::vector<KernelLanguage> all{
      {"cpp-cpu", "cpu"},
      {"cpp-cuda", "cuda", {{"cuda-capabilities"}, {"cuda-flags"}, {"cuda-minver"}}},
      {"cpp-metal", "metal"},
      {"cpp-rocm", "rocm", {{"rocm-archs"}, {"hip-flags"}}},
      {"cpp-xpu", "xpu", {{"sycl-flags"}}},
      {"rust-cpu", "cpu"},
      {"rust-cuda-oxide", "cuda", {{"cuda-capabilities"}}},
      {"rust-cutile", "cuda", {{"tileiras-minver"}}}};
  return all;
}

class Reader {
 public:
  explicit Reader(const Value& manifest) : manifest_(manifest) {}

  Project read() {
    if (!manifest_.find("general")) {
      manifest_.find("general").fail("is missing", "add a `[general]` section with a `name`");
    }
    project_.edition = detect_edition(manifest_);
    allow(
        manifest_,
        {{"general"}, {"torch"}, {"kernel"}, {"tvm-ffi"}, {"torch-noarch", 4}, {"mlx-noarch", 6}});
    read_general(manifest_.find("general"));
    for (const Value& table : manifest_.find("kernel").entries()) read_kernel(table);
    read_framework();
    return std::move(project_);
  }

 private:
  void allow(const Value& table, const std::vector<Key>& keys) const {
    Strings names;
    for (const Key& key : keys) {
      if (key.since <= project_.edition) {
        names.emplace_back(key.name);
      } else if (const Value value = table.find(key.name); value && key.since >= 5) {
        value.fail(fmt::format("needs edition {}", key.since),
                   key.since == 5 ? "add `edition = 5` to [general]" : kUpdateEdition);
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
                    {"version"},
                    {"license"},
                    {"backends"},
                    {"build-layout", 6},
                    {"upstream"},
                    {"source", 4},
                    {"python-depends"},
                    {"kernel-depends", 5},
                    {"hub"},
                    {"cuda"},
                    {"xpu"},
                    {"neuron"},
                    {"tpu", 5}});
    const Value name = general.require("name", "\"my-kernel\"");
    // Edition 3 names the Python module.
    project_.name = project_.edition == 3 ? replace_all(name.string(), "_", "-") : name.string();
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
    const Value backends = general.require("backends", "[\"cuda\"]");
    project_.backends = backends.choices(known_backends());
    if (project_.backends.empty()) backends.fail("is empty", "name one, such as \"cuda\"");
    if (const Value layout = general.find("build-layout"))
      project_.zipped = layout.choice({"files", "zip"}) == "zip";
    project_.upstream = read_git_url(general.find("upstream"));
    project_.source = read_git_url(general.find("source"));

    const Value hub = general.find("hub");
    hub.allow_only({"repo-id", "branch"});
    project_.repo_id = hub.find("repo-id").string_or("");
    hub.find("branch").string_or("");

    const Value cuda = general.find("cuda");
    allow(cuda, {{"minver"}, {"maxver"}, {"python-depends"}, {"kernel-depends", 5}});
    project_.cuda = read_bounds(cuda.find("minver"), cuda.find("maxver"));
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

  static SourceGroup read_sources(const Value& table) {
    return {.label = table.key(),
            .files = read_paths(table.find("src"), true),
            .include = read_paths(table.find("include"), false),
            .cxx_flags = table.find("cxx-flags").strings(),
            .origin = table};
  }

  // In this edition's words.
  std::string setting_for(const KernelLanguage& language) const {
    return project_.edition < 6 && language.name.starts_with("cpp-")
               ? fmt::format("`backend = \"{}\"`", language.backend)
               : fmt::format("`language = \"{}\"`", language.name);
  }

  std::string language_name(const Value& table) const {
    const Value language = table.find("language");
    if (project_.edition < 6) {
      if (language) language.fail("needs edition 6", kUpdateEdition);
      return "cpp-" +
             table.require("backend", "\"cuda\"").choice({"cpu", "cuda", "metal", "rocm", "xpu"});
    }
    if (const Value backend = table.find("backend")) {
      backend.fail("is not in edition 6",
                   fmt::format("write `language = \"cpp-{}\"` in its place", backend.string()));
    }
    Strings names;
    for (const KernelLanguage& known : kernel_languages()) names.push_back(known.name);
    return table.require("language", "\"cpp-cuda\"").choice(names);
  }

  void allow_kernel_keys(const Value& table, const KernelLanguage& language,
                         std::vector<Key> keys) const {
    append(keys, {{"src"}, {project_.edition >= 6 ? "language" : "backend"}});
    append(keys, language.keys);
    for (const KernelLanguage& other : kernel_languages()) {
      for (const Key& key : other.keys) {
        const auto same = [&](const Key& own) { return std::string_view(own.name) == key.name; };
        if (!table.find(key.name) || std::ranges::any_of(keys, same)) continue;
        table.find(key.name).fail("is only for tables with " + setting_for(other),
                                  "remove it, or change the table's " + setting_for(language));
      }
    }
    allow(table, keys);
    table.require("src", "[\"kernel.cu\"]");
  }

  // The whole backend is left out, since its library would lack this table's code.
  void read_rust_kernel(const Value& table, const KernelLanguage& language) {
    allow_kernel_keys(table, language, {{"cargo-manifest"}});
    if (!manifest_.find("tvm-ffi")) {
      table.find("language")
          .fail("is Rust, which needs the framework [tvm-ffi]",
                "replace the framework's table with [tvm-ffi]");
    }
    table.require("cargo-manifest", "\"Cargo.toml\"").string();
    table.find("src").strings();
    table.find("cuda-capabilities").archs();
    if (language.name == "rust-cutile") {
      const Value least = table.require("tileiras-minver", "\"13.2\"");
      if (least.version() < Version(13, 2))
        least.fail("is older than cuTile, which came with CUDA 13.2", R"(write "13.2" or later)");
    }
    project_.unsupported.emplace(
        language.backend,
        fmt::format("[kernel.{}] is written in Rust, which only kernel-builder compiles",
                    table.key()));
  }

  void read_kernel(const Value& table) {
    const KernelLanguage& language =
        *std::ranges::find(kernel_languages(), language_name(table), &KernelLanguage::name);
    if (language.name.starts_with("rust-")) return read_rust_kernel(table, language);
    allow_kernel_keys(table, language, {{"depends"}, {"include"}, {"cxx-flags"}});
    SourceGroup kernel = read_sources(table);
    kernel.backend = language.backend;
    kernel.depends =
        table.require("depends", "[\"torch\"]").choices(rules_.find("depends").strings());
    kernel.nvcc_flags = table.find("cuda-flags").strings();
    kernel.min_cuda = table.find("cuda-minver").optional_version();
    if (const Value archs = table.find("cuda-capabilities")) kernel.archs = archs.archs();
    project_.kernel.groups.push_back(kernel);
  }

  void read_framework() {
    Value table;
    for (const char* name : {"torch", "tvm-ffi", "torch-noarch", "mlx-noarch"}) {
      const Value candidate = manifest_.find(name);
      if (candidate && table) {
        candidate.fail(fmt::format("cannot stand beside [{}]", table.key()), "keep one of them");
      }
      if (candidate) table = candidate;
    }
    if (!table && (project_.edition != 3 || !project_.kernel.tables().empty())) {
      manifest_.fail("there is no framework table", "add [torch], [tvm-ffi] or [torch-noarch]");
    }
    if (table.key() == "torch") {
      allow(table, {{"src"},
                    {"include"},
                    {"pyext"},
                    {"cxx-flags", 4},
                    {"minver"},
                    {"maxver"},
                    {"stable-abi", 4}});
      project_.torch = read_bounds(table.find("minver"), table.find("maxver"));
      read_stable_abi(table.find("stable-abi"));
    } else if (table.key() == "tvm-ffi") {
      allow(table, {{"src"}, {"include"}, {"pyext"}, {"cxx-flags", 4}});
      if (project_.edition < 6) table.require("src", "[\"tvm-ffi-ext/binding.cpp\"]");
      project_.framework = Framework::tvm_ffi;
      project_.extension_dir = "tvm-ffi-ext";
    } else if (table.key() == "mlx-noarch") {
      read_mlx(table);
    } else {
      read_noarch(table);
    }
    project_.kernel.main() = read_sources(table);
    if (const Value pyext = table.find("pyext")) project_.pyext = pyext.strings();
    for (std::string& ending : project_.pyext) ending.erase(0, ending.find_first_not_of("*."));
  }

  void read_mlx(const Value& table) {
    table.allow_only({"pyext"});
    for (const Value& backend : manifest_.find("general").find("backends").items()) {
      if (backend.string() == "metal") continue;
      backend.fail(fmt::format("has \"{}\", and [mlx-noarch] is only for Metal", backend.string()),
                   R"(write `backends = ["metal"]`)");
    }
    project_.framework = Framework::noarch;
    project_.extension_dir = "mlx-ext";
    project_.unsupported["metal"] = "it is an MLX kernel, which only kernel-builder packs";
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

  const Value& manifest_;
  const Value rules_ = parse_toml(embedded("build-toml.toml"), "data/build-toml.toml");
  Project project_;
};

}  // namespace

Project parse_build_toml(const Value& manifest) {
  Project project = Reader(manifest).read();
  fill_kernel_defaults(project);
  return project;
}

}  // namespace km
