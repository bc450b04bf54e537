#include "project/targets.hpp"

#include "base/archive.hpp"
#include "base/error.hpp"
#include "base/glob.hpp"
#include "compilers/flags.hpp"
#include "formats/cuda_libraries.hpp"
#include "formats/cutlass.hpp"
#include "project/layers.hpp"
#include "project/project.hpp"
#include "project/target_keys.hpp"
#include "pypack/pep508.hpp"

namespace km {
namespace {

constexpr const char* kStatic = "static";

// In the order of BinaryKind.
const Strings& kind_names() {
  static const Strings names{"torch", "python", "tvm-ffi", "library", "executable", kStatic};
  return names;
}

bool is_module_name(const std::string& name) {
  const Strings parts = split(name, ".");
  return !parts.empty() && join(parts, ".") == name &&
         std::ranges::all_of(parts, [](const std::string& part) {
           return std::ranges::all_of(part, is_word_char) && !parse_number(part.substr(0, 1));
         });
}

// One target, as it is for one build.
class TargetReader {
 public:
  TargetReader(const Value& defaults, const Value& table, const Variant& build)
      : table_(table),
        build_(build),
        own_(table, build),
        all_(Layers(defaults, build).under(own_)) {}

  BinarySpec read(const std::vector<BinarySpec>& earlier, const Strings& all_names) {
    target_.name = table_.key();
    target_.main().origin = table_;
    read_kind();
    read_place();
    read_abis();
    read_group(all_, target_.main());
    read_groups();
    read_compiling();
    read_linking(earlier, all_names);
    read_cuda();
    return std::move(target_);
  }

 private:
  std::string text(const Value& value) const {
    if (value.string().empty()) value.fail("has an empty string", "remove it");
    // A C string may hold any braces, and `output` has a check of its own.
    for (const std::string& word : cell_placeholders()) {
      if (!has(value.string(), word) || has(value.string(), "\"") || value.key() == "output")
        continue;
      value.fail(fmt::format("has {}, which is not a placeholder here", word),
                 "give each build its value in a table like `when.aarch64` or `when.cu13`");
    }
    return replace_all(value.string(), "{name}", target_.name);
  }

  Strings texts(const Layers& layers, const char* key) const {
    Strings all;
    for (const Value& item : layers.items(key)) all.push_back(text(item));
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
    if (!applies && own_.one(key)) {
      own_.one(key).fail(fmt::format("is only for targets of kind {}", kinds),
                         "remove it, or change `kind`");
    }
    return applies ? all_.one(key) : Value();
  }

  bool is(BinaryKind kind) const { return target_.kind == kind; }

  void read_kind() {
    const Value kind = all_.one("kind");
    const std::string name = kind ? kind.choice(kind_names()) : kind_names()[0];
    target_.is_static = name == kStatic;
    const Strings libraries = texts(own_, "libraries");
    const std::string basis = !target_.is_static               ? name
                              : contains(libraries, "torch")   ? "torch"
                              : contains(libraries, "tvm_ffi") ? "tvm-ffi"
                                                               : "library";
    target_.kind =
        static_cast<BinaryKind>(std::ranges::find(kind_names(), basis) - kind_names().begin());
  }

  // The target's own `module` or `output` sets aside the other's default.
  void read_place() {
    const bool importable = !target_.is_static && (is(BinaryKind::torch) || is(BinaryKind::python));
    const Value module = only_for("module", importable, R"("torch" and "python")");
    const Value output = only_for("output", !target_.is_static, R"(other than "static")");
    const bool placed = own_.one("output") || (output && !module && !is(BinaryKind::python));
    if (placed) read_output(output);
    const bool named = placed ? static_cast<bool>(own_.one("module")) : static_cast<bool>(module);
    if (!importable || (placed && !named && !is(BinaryKind::python))) return;

    const std::string file = fs::path(target_.output).filename();
    const std::string stem = file.substr(0, std::min(file.find('.'), file.find("{ext}")));
    target_.module = named ? text(module) : placed ? stem : target_.name;
    if (!is_module_name(target_.module)) {
      (named    ? module
       : placed ? output
                : table_)
          .fail(fmt::format("gives \"{}\", which Python cannot import", target_.module),
                placed && !named ? R"(write it like "my_package/{arch}/_C{ext}")"
                                 : R"(set `module` to a name like "my_package._C")");
    }
    const std::string last = split(target_.module, ".").back();
    if (placed && (stem != last ||
                   !(file.ends_with("{ext}") || file.ends_with(".so") || file.ends_with(".pyd")))) {
      output.fail(fmt::format("names a file from which Python cannot import {}", last),
                  fmt::format("end it in \"{}{{ext}}\"", last));
    }
  }

  void read_output(const Value& output) {
    target_.output = path(output, false);
    if (!stays_inside(target_.output) || target_.output == "." || output.string().ends_with('/') ||
        has(target_.output, ".dist-info/")) {
      output.fail("is not the path of a file in the wheel",
                  R"(write it like "my_package/libexample.so")");
    }
    if (target_.output.ends_with(".py"))
      output.fail("would put a binary in place of a Python file", "choose another ending");
    const std::string rest = replace_all(replace_all(target_.output, "{arch}", ""), "{ext}", "");
    if (const size_t at = rest.find_first_of("{}"); at != std::string::npos) {
      const std::string word = rest.substr(at, rest.find('}', at) + 1 - at);
      output.fail("has an unknown placeholder", word == "{cpu}"
                                                    ? "did you mean `{arch}`?"
                                                    : suggest(word, {"{name}", "{arch}", "{ext}"}));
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

  Strings patterns(const Layers& layers) const {
    Strings all;
    for (const Value& item : layers.items("sources")) {
      const std::string pattern = path(item, true);
      if (!is_glob(pattern) && !pattern.starts_with('!') && !is_source(pattern) &&
          !is_header(pattern)) {
        item.fail(fmt::format("names {}, which is not C, C++ or CUDA", pattern),
                  R"(name .c, .cpp, .cc, .cxx and .cu files, or a pattern like "csrc/*.cu")");
      }
      all.push_back(pattern);
    }
    return all;
  }

  Strings defines(const Layers& layers) const {
    for (const Value& item : layers.items("defines")) {
      const std::string define = text(item);
      const std::string name = define.substr(0, define.find_first_of("=("));
      if (name.empty() || !std::ranges::all_of(name, [](char c) {
            return is_word_char(c) || c == '$' || (c & 0x80) != 0;
          }))
        item.fail(fmt::format("cannot have \"{}\"", define), R"(write "NAME" or "NAME=value")");
    }
    return texts(layers, "defines");
  }

  static Value filled(const Value& list) {
    if (list && list.items().empty()) list.fail("is empty", "name a value, or remove the key");
    return list;
  }

  void read_group(const Layers& layers, SourceGroup& group) const {
    group.patterns = patterns(layers);
    for (const Value& item : layers.items("include"))
      append_new(group.include, {path(item, false)});
    group.c_flags = texts(layers, "c-flags");
    group.cxx_flags = texts(layers, "cxx-flags");
    group.nvcc_flags = texts(layers, "nvcc-flags");
    const Value oldest = layers.one("min-cuda");
    group.min_cuda = oldest.optional_version();
    if (const int major = group.min_cuda ? group.min_cuda->major() : 0; major >= 100)
      oldest.fail("is not a version of CUDA",
                  fmt::format("did you mean `{}.{}`?", major / 10, major % 10));
    if (const Value cutlass = layers.one("cutlass")) group.depends = {cutlass_dependency(cutlass)};
    if (const Value archs = filled(layers.one("archs"))) group.archs = merge_archs(archs.archs());
  }

  void read_groups() {
    for (const Value& table : table_.find("groups").entries()) {
      const Layers layers(table, build_);
      SourceGroup group{.label = table.key(), .origin = table};
      read_group(layers, group);
      for (const std::string& define : defines(layers)) {
        for (Strings* flags : {&group.c_flags, &group.cxx_flags, &group.nvcc_flags})
          flags->push_back("-D" + define);
      }
      if (const Value macro = table.find("macro")) {
        group.macro = text(macro);
        if (has(group.macro, ".") || !is_module_name(group.macro))
          macro.fail("is not the name of a macro", R"(write it like "HAS_HOPPER"; its value is 1)");
      }
      if (!group.patterns.empty()) target_.groups.push_back(std::move(group));
    }
  }

  void read_compiling() {
    if (const Value standard = all_.one("std")) {
      if (!contains<int64_t>({11, 14, 17, 20, 23}, standard.integer())) {
        standard.fail("is not a C++ standard", "choose from 11, 14, 17, 20 and 23");
      }
      target_.standard = static_cast<int>(standard.integer());
    }
    target_.defines = defines(all_);
    for (const Value& entry : all_.entries("headers")) read_headers(entry);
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
           (is(BinaryKind::tvm_ffi) && name == "tvm_ffi") ||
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
    // Those that link to a static library have the defaults themselves.
    const Strings flags = texts(target_.is_static ? own_ : all_, "link-flags");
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

  // A static library is not linked, so what it needs passes to the targets that use it.
  void link_to(const BinarySpec& other, const Value& item) {
    append_new(target_.link.targets, {other.name});
    if (!other.is_static) return;
    if (other.kind != BinaryKind::library && other.kind != target_.kind) {
      const std::string& kind = kind_names()[static_cast<size_t>(other.kind)];
      item.fail(fmt::format("names {}, which is built on {}", other.name, kind),
                target_.is_static ? "name that in this target's `libraries` too"
                                  : fmt::format("set `kind = \"{}\"` on this target", kind));
    }
    if (target_.stable_abi && other.kind == BinaryKind::torch &&
        (!other.stable_abi || other.stable_abi > target_.stable_abi)) {
      item.fail(fmt::format("names {}, which does not keep to this `stable-abi`", other.name),
                "set the same on both");
    }
    if (!other.is_for(build_)) return;
    append_new(target_.link.targets, other.link.targets);
    append_new(target_.link.libraries, other.link.libraries);
    append(target_.link.flags, other.link.flags);
    append_new(target_.link.allow_undefined, other.link.allow_undefined);
    append_new(target_.link.rpath, other.link.rpath);
  }

  // Its spec for this build, if it has one, or else any.
  const BinarySpec* find_target(const std::vector<BinarySpec>& all, const std::string& name) const {
    const BinarySpec* found = nullptr;
    for (const BinarySpec& other : all) {
      if (other.name == name && (found == nullptr || other.is_for(build_))) found = &other;
    }
    return found;
  }

  void read_linking(const std::vector<BinarySpec>& earlier, const Strings& all_names) {
    target_.link.allow_undefined = texts(all_, "allow-undefined");
    for (const Value& item : all_.items("libraries")) {
      const std::string name = text(item);
      if (name.starts_with('-') || has(name, "/")) {
        item.fail(fmt::format("cannot have \"{}\"", name),
                  R"(write a name like "cublas"; flags and paths go into `link-flags`)");
      }
      const BinarySpec* other = find_target(earlier, name);
      if (other != nullptr && (other->kind == BinaryKind::library || other->is_static)) {
        link_to(*other, item);
      } else if (!contains(all_names, name) || is_cuda_library(name)) {
        add_library(name);
      } else if (name != target_.name) {
        item.fail(
            fmt::format("names the target {}, which cannot be linked here", name),
            R"(only a target of kind "library" or "static" can, and its table must come first)");
      }
    }
    read_link_flags();
    for (const Value& item : all_.items("rpath")) {
      const std::string folder = text(item);
      if (has(folder, ":") || (!folder.starts_with("$ORIGIN") && !stays_inside(folder))) {
        item.fail(fmt::format("cannot have \"{}\"", folder),
                  R"(name a folder in site-packages, like "nvidia/nccl/lib", or start at $ORIGIN)");
      }
      append_new(target_.link.rpath, {folder});
    }
  }

  void read_cuda() {
    const auto is_cuda = [](const std::string& pattern) {
      return pattern.ends_with(".cu") && !pattern.starts_with('!');
    };
    target_.cuda |= all_.one("cuda").boolean_or(false) ||
                    std::ranges::any_of(target_.link.libraries, is_cuda_library);
    for (const SourceGroup& group : target_.groups)
      target_.cuda |= std::ranges::any_of(group.patterns, is_cuda);
    target_.backends = filled(all_.one("backends")).choices({"cpu", "cuda"});
  }

  const Value& table_;
  const Variant& build_;
  Layers own_;
  Layers all_;  // with the defaults
  BinarySpec target_;
};

// One spec for each outcome of the conditions, if it has sources then.
std::vector<BinarySpec> read_target(const Value& defaults, const Value& table,
                                    const std::vector<Condition>& conditions,
                                    const std::vector<BinarySpec>& earlier, const Strings& names) {
  std::vector<BinarySpec> specs;
  std::vector<std::vector<Condition>> outcomes;
  for (const Variant& build : sample_builds(conditions)) {
    std::vector<Condition> when;
    std::vector<Condition> unless;
    for (const Condition& one : conditions) (one.holds(build) ? when : unless).push_back(one);
    if (contains(outcomes, when)) continue;
    outcomes.push_back(when);
    BinarySpec spec = TargetReader(defaults, table, build).read(earlier, names);
    spec.when = std::move(when);
    spec.unless = std::move(unless);
    if (!spec.main().patterns.empty() || !spec.tables().empty()) specs.push_back(std::move(spec));
  }
  if (specs.empty())
    table.require("sources", R"(["csrc/*.cpp", "csrc/*.cu"])").fail("is empty", "name a file");
  if (std::ranges::none_of(specs, &BinarySpec::has_place))
    table.require("output", R"("my_package/libexample.so")");
  return specs;
}

void require_own_files(const std::vector<BinarySpec>& targets) {
  std::map<std::string, std::vector<const BinarySpec*>> owners;
  for (const BinarySpec& target : targets) {
    if (target.is_static || !target.has_place()) continue;
    auto& others = owners[target.output.empty() ? target.module : "/" + target.path("", {})];
    for (const BinarySpec* other : others) {
      if (!share_a_build(target, *other)) continue;
      target.main().origin.fail(
          fmt::format("gives the same file as the target {}", other->name),
          "give each its own `module` or `output`, where {name} stands for the target's "
          "name, or its own `backends`");
    }
    others.push_back(&target);
  }
}

}  // namespace

std::string kind_name(const BinarySpec& target) {
  return target.is_static ? kStatic : kind_names().at(static_cast<size_t>(target.kind));
}

std::vector<BinarySpec> parse_targets(const Value& settings) {
  const Value defaults = settings.find("defaults");
  // A static library's count for all later targets, which may take on its link settings.
  std::vector<Condition> shared = check_default_keys(defaults);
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
    std::vector<Condition> conditions = shared;
    append_new(conditions, check_target_keys(table));
    append(targets, read_target(defaults, table, conditions, targets, names));
    if (targets.back().is_static) shared = conditions;
  }
  require_own_files(targets);
  return targets;
}

}  // namespace km
