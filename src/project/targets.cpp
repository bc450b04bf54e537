#include "project/targets.hpp"

#include "base/archive.hpp"
#include "base/error.hpp"
#include "base/glob.hpp"
#include "compilers/flags.hpp"
#include "formats/cuda_libraries.hpp"
#include "project/project.hpp"
#include "project/source_tree.hpp"
#include "pypack/pep508.hpp"

namespace km {
namespace {

const Strings& kind_names() {
  static const Strings names{"torch", "python", "tvm-ffi", "library", "executable"};
  return names;
}

const Strings& target_keys() {
  static const Strings keys{"kind",       "sources", "module",     "output",          "abi3",
                            "stable-abi", "cuda",    "backends",   "min-cuda",        "archs",
                            "std",        "include", "defines",    "c-flags",         "cxx-flags",
                            "nvcc-flags", "headers", "link-flags", "allow-undefined", "libraries",
                            "rpath"};
  return keys;
}

bool is_module_name(const std::string& name) {
  const Strings parts = split(name, ".");
  return !parts.empty() && join(parts, ".") == name &&
         std::ranges::all_of(parts, [](const std::string& part) {
           return std::ranges::all_of(part, is_word_char) && !parse_number(part.substr(0, 1));
         });
}

class TargetReader {
 public:
  TargetReader(const Value& defaults, const Value& table) : defaults_(defaults), table_(table) {}

  BinarySpec read(const std::vector<BinarySpec>& earlier, const Strings& all_names) {
    table_.allow_only(target_keys());
    target_.name = table_.key();
    target_.main().origin = table_;
    if (const Value kind = one("kind")) {
      const auto found = std::ranges::find(kind_names(), kind.choice(kind_names()));
      target_.kind = static_cast<BinaryKind>(found - kind_names().begin());
    }
    read_place();
    read_abis();
    read_sources();
    read_compiling();
    read_linking(earlier, all_names);
    read_cuda();
    return std::move(target_);
  }

 private:
  // The target's own value replaces the default.
  Value one(const char* key) const {
    return table_.find(key) || !defaults_.find(key) ? table_.find(key) : defaults_.find(key);
  }

  // The target's own items follow the default ones.
  std::vector<Value> items(const char* key) const {
    std::vector<Value> all = defaults_.find(key).items();
    append(all, table_.find(key).items());
    return all;
  }

  std::string text(const Value& value) const {
    if (value.string().empty()) value.fail("has an empty string", "remove it");
    return replace_all(value.string(), "{name}", target_.name);
  }

  Strings texts(const char* key) const {
    Strings all;
    for (const Value& item : items(key)) all.push_back(text(item));
    return all;
  }

  std::string path(const Value& value, bool inside) const {
    std::string normal = fs::path(replace_all(text(value), "\\", "/")).lexically_normal();
    if (inside && !stays_inside(normal.starts_with('!') ? normal.substr(1) : normal)) {
      value.fail(fmt::format("names \"{}\", which is outside the project", value.string()),
                 "give a path that stays within the folder of pyproject.toml");
    }
    if (normal.size() > 1 && normal.ends_with('/')) normal.pop_back();
    return normal;
  }

  // A default is passed over where it does not apply; the target's own key is a mistake.
  Value only_for(const char* key, bool applies, const char* kinds) const {
    if (!applies && table_.find(key)) {
      table_.find(key).fail(fmt::format("is only for targets of kind {}", kinds),
                            "remove it, or change `kind`");
    }
    return applies ? one(key) : Value();
  }

  bool is(BinaryKind kind) const { return target_.kind == kind; }

  void read_place() {
    const bool importable = is(BinaryKind::torch) || is(BinaryKind::python);
    const Value module = only_for("module", importable, R"("torch" and "python")");
    const Value output = only_for("output", !is(BinaryKind::python), R"(other than "python")");
    if (table_.find("module") && table_.find("output")) {
      output.fail("cannot stand beside `module`", "keep `module` for a file that Python imports");
    }
    if (importable && !table_.find("output") && (module || !output)) {
      target_.module = module ? text(module) : target_.name;
      if (!is_module_name(target_.module)) {
        (module ? module : table_)
            .fail(fmt::format("gives \"{}\", which Python cannot import", target_.module),
                  R"(set `module` to a name like "my_package._C")");
      }
      return;
    }
    if (!output) table_.require("output", R"("my_package/libexample.so")");
    target_.output = path(output, false);
    if (!stays_inside(target_.output) || target_.output == "." || output.string().ends_with('/') ||
        has(target_.output, ".dist-info/")) {
      output.fail("is not the path of a file in the wheel",
                  R"(write it like "my_package/libexample.so")");
    }
    if (target_.output.ends_with(".py"))
      output.fail("would put a binary in place of a Python file", "choose another ending");
    if (has_any(replace_all(target_.output, "{arch}", ""), {"{", "}"})) {
      output.fail("has an unknown placeholder", "there are {name} and {arch}");
    }
  }

  void read_abis() {
    const Value abi3 = only_for("abi3", is(BinaryKind::torch) || is(BinaryKind::python),
                                R"("torch" and "python")");
    if (abi3 && python_version(abi3).free_threaded)
      abi3.fail("is free-threaded", "drop the `t`, and name that Python in the matrix");
    if (abi3) target_.abi3 = python_version(abi3).number;
    if (const Value stable = only_for("stable-abi", is(BinaryKind::torch), "\"torch\"")) {
      target_.stable_abi = stable_abi_version(stable);
    }
  }

  void read_sources() {
    if (items("sources").empty()) {
      table_.require("sources", R"(["csrc/*.cpp", "csrc/*.cu"])").fail("is empty", "name a file");
    }
    for (const Value& item : items("sources")) {
      const std::string pattern = path(item, true);
      if (!is_glob(pattern) && !pattern.starts_with('!') && !is_source(pattern) &&
          !is_header(pattern)) {
        item.fail(fmt::format("names {}, which is not C, C++ or CUDA", pattern),
                  R"(name .c, .cpp, .cc, .cxx and .cu files, or a pattern like "csrc/*.cu")");
      }
      target_.patterns.push_back(pattern);
    }
  }

  void read_compiling() {
    if (const Value standard = one("std")) {
      if (!contains<int64_t>({11, 14, 17, 20, 23}, standard.integer())) {
        standard.fail("is not a C++ standard", "choose from 11, 14, 17, 20 and 23");
      }
      target_.standard = static_cast<int>(standard.integer());
    }
    for (const Value& item : items("include"))
      append_new(target_.main().include, {path(item, false)});
    for (const Value& item : items("defines")) {
      const std::string define = text(item);
      if (!is_word_char(define[0])) {
        item.fail(fmt::format("cannot have \"{}\"", define), R"(write "NAME" or "NAME=value")");
      }
      target_.defines.push_back(define);
    }
    target_.main().c_flags = texts("c-flags");
    target_.main().cxx_flags = texts("cxx-flags");
    target_.main().nvcc_flags = texts("nvcc-flags");
    for (const Value* table : {&defaults_, &table_}) {
      for (const Value& entry : table->find("headers").entries()) read_headers(entry);
    }
  }

  void read_headers(const Value& entry) {
    const size_t at = entry.key().find("==");
    const std::string_view key = entry.key();
    const std::string_view name = trim(key.substr(0, at));
    const auto version =
        at == std::string::npos ? std::nullopt : PyVersion::parse(trim(key.substr(at + 2)));
    if (!version || !is_valid_name(name)) {
      entry.fail("does not name a package and its exact version",
                 R"(write the key like "nvidia-cutlass==3.8.0.0")");
    }
    Strings folders;
    for (const Value& item : entry.items()) {
      folders.push_back(path(item, false));
      if (!stays_inside(folders.back())) {
        item.fail("names a folder outside the package", "give its path from site-packages");
      }
    }
    if (folders.empty()) entry.fail("is empty", "name a folder, by its path from site-packages");
    target_.headers.emplace_back(canonical_name(name) + "==" + version->str(), folders);
  }

  // A setup.py may name these, which the target gets unasked.
  bool is_implied(const std::string& name) const {
    return is_one_of(name, {"cudart_static", "cudadevrt"}) ||
           (is(BinaryKind::torch) && is_one_of(name, {"torch", "torch_cpu", "torch_cuda",
                                                      "torch_python", "c10", "c10_cuda"}));
  }

  void add_library(const std::string& name) {
    if (!is_implied(name)) return append_new(target_.link.libraries, {name});
    target_.cuda |= has(name, "cuda");
  }

  // The linker cannot search for the libraries that a cell provides, so their `-l` means the same
  // as `libraries`, unless other flags say where or how to search.
  void read_link_flags() {
    const Strings flags = texts("link-flags");
    const bool steered = has_effect(flags, kLibraryFolder | kLinksStatically | kTakesArchives);
    for (const std::string& flag : flags) {
      const std::string name = flag.starts_with("-l") && !steered ? flag.substr(2) : "";
      if (is_implied(name) || comes_with_toolkit(name) || name == "stdc++") {
        add_library(name);
      } else {
        target_.link.flags.push_back(flag);
      }
    }
  }

  void read_linking(const std::vector<BinarySpec>& earlier, const Strings& all_names) {
    target_.link.allow_undefined = texts("allow-undefined");
    for (const Value& item : items("libraries")) {
      const std::string name = text(item);
      if (name.starts_with('-') || has(name, "/")) {
        item.fail(fmt::format("cannot have \"{}\"", name),
                  R"(write a name like "cublas"; flags and paths go into `link-flags`)");
      }
      const auto other = std::ranges::find(earlier, name, &BinarySpec::name);
      if (other != earlier.end() && other->kind == BinaryKind::library) {
        append_new(target_.link.targets, {name});
      } else if (!contains(all_names, name) || is_cuda_library(name)) {
        add_library(name);
      } else if (name != target_.name) {
        item.fail(fmt::format("names the target {}, which cannot be linked here", name),
                  R"(only a target of kind "library" can, and its table must come first)");
      }
    }
    read_link_flags();
    for (const Value& item : items("rpath")) {
      const std::string folder = text(item);
      if (has(folder, ":") || (!folder.starts_with("$ORIGIN") && !stays_inside(folder))) {
        item.fail(fmt::format("cannot have \"{}\"", folder),
                  R"(name a folder in site-packages, like "nvidia/nccl/lib", or start at $ORIGIN)");
      }
      target_.link.rpath.push_back(folder);
    }
  }

  void read_cuda() {
    target_.cuda |= one("cuda").boolean_or(false) ||
                    std::ranges::any_of(target_.link.libraries, is_cuda_library) ||
                    std::ranges::any_of(target_.patterns, [](const std::string& pattern) {
                      return pattern.ends_with(".cu") && !pattern.starts_with('!');
                    });
    target_.main().min_cuda = one("min-cuda").optional_version();
    target_.backends = one("backends").choices({"cpu", "cuda"});
    if (one("archs")) target_.main().archs = merge_archs(one("archs").archs());
    for (const char* key : {"backends", "archs"}) {
      if (one(key) && one(key).items().empty())
        one(key).fail("is empty", "name a value, or remove the key");
    }
  }

  const Value& defaults_;
  const Value& table_;
  BinarySpec target_;
};

bool share_a_backend(const BinarySpec& a, const BinarySpec& b) {
  return a.backends.empty() || b.backends.empty() ||
         std::ranges::find_first_of(a.backends, b.backends) != a.backends.end();
}

std::string describe_missing(const std::string& pattern, const fs::path& root) {
  if (is_glob(pattern)) return fmt::format("no source matches {}", pattern);
  Strings siblings;
  const fs::path dir = fs::path(pattern).parent_path();
  for (const auto& name : folder_entries(root / dir)) siblings.push_back(dir / name);
  const std::string hint = typo_hint(pattern, siblings);
  return fmt::format("{} does not exist{}", pattern, hint.empty() ? "" : "; " + hint);
}

}  // namespace

std::string kind_name(BinaryKind kind) { return kind_names().at(static_cast<size_t>(kind)); }

std::vector<BinarySpec> parse_targets(const Value& settings) {
  const Value defaults = settings.find("defaults");
  defaults.allow_only(target_keys());
  const std::vector<Value> tables = settings.find("targets").entries();
  constexpr size_t kMostTargets = 1000;
  if (tables.size() > kMostTargets) {
    settings.find("targets").fail(fmt::format("has more than {} targets", kMostTargets),
                                  "give a target several sources, or divide the project");
  }
  Strings names;
  for (const Value& table : tables) names.push_back(table.key());
  std::vector<BinarySpec> targets;
  for (const Value& table : tables) {
    // Without quotes, TOML reads a module's name as tables within tables.
    for (const Value& entry : table.entries()) {
      if (entry.type() != Value::Type::table || contains(target_keys(), entry.key()) ||
          table.find("sources") || !typo_hint(entry.key(), {"headers"}).empty())
        continue;
      entry.fail("is a table within a target",
                 fmt::format(R"(quote a dotted name: [tool.kernmill.targets."{}.{}"])", table.key(),
                             entry.key()));
    }
    BinarySpec target = TargetReader(defaults, table).read(targets, names);
    for (const BinarySpec& other : targets) {
      if (other.module != target.module || other.output != target.output ||
          !share_a_backend(target, other))
        continue;
      table.fail(fmt::format("gives the same file as the target {}", other.name),
                 "give each its own `module` or `output`, where {name} stands for the target's "
                 "name, or its own `backends`");
    }
    targets.push_back(std::move(target));
  }
  return targets;
}

void find_sources(BinarySpec& target, SourceTree& tree) {
  Strings& sources = target.main().files;
  const Strings& patterns = target.patterns;
  for (auto pattern = patterns.begin(); pattern != patterns.end(); ++pattern) {
    if (pattern->starts_with('!')) {
      std::erase_if(sources,
                    [&](const auto& file) { return glob_covers(pattern->substr(1), file); });
      continue;
    }
    if (is_file(tree.root() / *pattern)) {
      if (is_source(*pattern)) sources.push_back(*pattern);
      continue;
    }
    Strings unwanted;
    for (auto later = pattern; later != patterns.end(); ++later) {
      if (later->starts_with('!')) unwanted.push_back(later->substr(1));
    }
    // Only a target that is built needs its sources.
    try {
      const SourceFiles found = tree.match(*pattern, unwanted);
      if (found.empty() && target.missing.empty())
        target.missing = describe_missing(*pattern, tree.root());
      for (const auto& [path, file] : found) {
        if (is_source(path)) sources.push_back(path);
      }
    } catch (const InputError& error) {
      target.missing = error.what();
    }
  }
  drop_repeats(sources);
  if (sources.empty() && target.missing.empty()) target.missing = "`sources` leaves no source";
  target.cuda |= has_cuda_files(target.main());
}

void require_sources(const BinarySpec& target) {
  if (target.missing.empty()) return;
  target.main().origin.fail("lacks a source: " + target.missing,
                            "correct `sources`, generate the files or check out their submodule; "
                            "--targets builds the others");
}

}  // namespace km
