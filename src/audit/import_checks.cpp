// The loader looks for a symbol in the libraries that a file needs, and in those that they need.
// Torch loads only libtorch_global_deps.so for all to see, so its other libraries do not help a
// file that fails to name them.
//
// A Resolver repeats that search for one binary in one runtime, with lists of real exports. It
// reports only what it can know: a needed library whose exports are not at hand is opaque, and may
// define anything. A symbol that is not found is an error where Python does the loading. Elsewhere
// the program that opens the file may define it, which gives the `maybe` faults.
#include "audit/checks.hpp"
#include "audit/known_libraries.hpp"
#include "audit/runtime.hpp"
#include "audit/usage.hpp"
#include "base/glob.hpp"
#include "formats/cuda_libraries.hpp"

namespace km {
namespace {

enum class Fault {
  not_exported,
  not_linked,
  no_device_link,
  nowhere,
  not_linked_maybe,
  nowhere_maybe
};

struct Unresolved {
  Fault fault;
  std::string where;  // a runtime's title, or a library
};

bool is_opaque_system_library(const std::string& name) {
  return !starts_with_any(name, {"libc.", "libm.", "libdl.", "librt.", "libpthread.", "libutil.",
                                 "libgcc_s.", "libstdc++.", "ld-linux"});
}

// One binary in one runtime.
class Resolver {
 public:
  Resolver(const Artifact& artifact, const Linkage& linkage, const Binary& binary,
           const Runtime& runtime)
      : artifact_(artifact), linkage_(linkage), binary_(binary), runtime_(runtime) {
    const Linkage::Scope scope = linkage.scope_of(binary);
    inside_ = scope.inside;
    for (const std::string& name : scope.outside) load(name);
    links_torch_ =
        names_.contains("c10") || names_.contains("torch") || names_.contains("torch_cpu");
    if (runtime.torch) load("libtorch_global_deps.so");
    if (runtime.tvm_ffi) load("libtvm_ffi.so");
    // Any other may be opened by a program that has the missing library.
    in_python_ = !binary.modules.empty() || artifact.kind == Artifact::Kind::variant;
  }

  std::optional<Unresolved> resolve(const Import& import) const {
    if (import.weak) return std::nullopt;
    return binary_.os == "windows" ? resolve_pe(import) : resolve_elf(import);
  }

 private:
  void load(const std::string& name) {
    const KnownLibrary* known = known_library(name);
    if (known != nullptr && known->for_cuda && artifact_.claims.backend == "cpu") return;
    if (!names_.insert(library_stem(name)).second) return;
    if (const ExportedNames* exports = runtime_.find(name)) {
      loaded_.push_back(exports);
      for (const std::string& next : exports->needed()) load(next);
    } else if (known == nullptr ? is_opaque_system_library(name) && !is_python_library(name)
                                : known->prefixes.empty()) {
      (known != nullptr && known->provider == Provider::torch ? opaque_torch_ : opaque_) = true;
    }
  }

  // PyPI has only the older ABI of a Torch that others publish with both.
  bool is_in_twin_torch(const std::string& name) const {
    const std::string_view start = start_before_cxx11(name);
    if (start.empty() || artifact_.claims.string_abi != StringAbi::cxx11 ||
        runtime_.torch_string_abi() != StringAbi::cxx98 || is_standard_cxx(name))
      return false;
    Strings older;
    for (const ExportedNames* library : loaded_) append(older, library->starting_with(start, 1024));
    return has_cxx98_twin(name, std::move(older));
  }

  std::string title_of(const KnownLibrary& library) const {
    if (library.provider == Provider::torch && runtime_.torch) return runtime_.torch_title();
    if (library.provider == Provider::tvm_ffi && runtime_.tvm_ffi)
      return "TVM-FFI " + runtime_.tvm_ffi->str();
    return runtime_.cuda ? "CUDA " + runtime_.cuda->str() : "lib" + library.name + ".so";
  }

  std::optional<Unresolved> resolve_pe(const Import& import) const {
    if (import.name.starts_with('#')) return std::nullopt;
    if (const Binary* inside = linkage_.find(binary_, import.library)) {
      if (inside->exports(import.name)) return std::nullopt;
      return Unresolved{Fault::not_exported, inside->path};
    }
    const ExportedNames* exports = runtime_.find(import.library);
    if (exports == nullptr || !runtime_.torch || exports->has(import.name)) return std::nullopt;
    return Unresolved{Fault::not_exported, import.library + " of " + runtime_.torch_title()};
  }

  std::optional<Unresolved> resolve_elf(const Import& import) const {
    const std::string& name = import.name;
    if (is_system_library(import.library) || is_python_symbol(name)) return std::nullopt;
    const auto exports = [&](const auto& other) { return other.exports(name); };
    if (std::ranges::any_of(loaded_,
                            [&](const ExportedNames* library) { return library->has(name); }) ||
        is_in_twin_torch(name) ||
        std::ranges::any_of(inside_, [&](const Binary* other) { return exports(*other); }) ||
        std::ranges::any_of(artifact_.neighbours, exports)) {
      return std::nullopt;
    }
    if (const auto other = std::ranges::find_if(artifact_.binaries, exports);
        other != artifact_.binaries.end()) {
      return resolve_unlinked(name, *other);
    }
    if (name.starts_with("__cudaRegisterLinkedBinary"))
      return Unresolved{Fault::no_device_link, ""};
    if (const KnownLibrary* owner = library_of_symbol(name); owner != nullptr)
      return resolve_owned(import, *owner);
    if (const std::string home = library_with(name); !home.empty())
      return Unresolved{in_python_ || links_torch_ ? Fault::not_linked : Fault::not_linked_maybe,
                        home};
    if (is_torch_cxx(name) || is_torch_shim(name) || name.starts_with("THP")) {
      if (!runtime_.torch || (opaque_torch_ && has(lower(name), "cuda"))) return std::nullopt;
      return Unresolved{
          Fault::not_exported,
          runtime_.torch_title() + (artifact_.claims.backend == "cpu" ? " without CUDA" : "")};
    }
    if (opaque_ || opaque_torch_ || !import.version.empty() ||
        system_exports(name, names_.contains("stdc++")))
      return std::nullopt;
    // A newer libstdc++ or glibc than this machine's may have it.
    const bool certain =
        (in_python_ || links_torch_) && !(is_standard_cxx(name) && names_.contains("stdc++"));
    return Unresolved{certain ? Fault::nowhere : Fault::nowhere_maybe, ""};
  }

  // Another file of the artifact has it, which helps only if that is loaded for all to see.
  std::optional<Unresolved> resolve_unlinked(const std::string& name, const Binary& other) const {
    if (other.elf.program || artifact_.preloads_globally || opaque_ || is_standard_cxx(name) ||
        is_torch_cxx(name) || system_exports(name, true))
      return std::nullopt;
    return Unresolved{Fault::not_linked_maybe, other.path};
  }

  std::optional<Unresolved> resolve_owned(const Import& import, const KnownLibrary& owner) const {
    const ExportedNames* exports = runtime_.find(owner.stem);
    const bool loaded = names_.contains(owner.stem) || owner.provider == Provider::tvm_ffi;
    if (exports != nullptr && !exports->has(import.name) && (loaded || !opaque_))
      return Unresolved{Fault::not_exported, title_of(owner)};
    // A Torch that is not at hand may load any of the toolkit's libraries, but none offers the
    // driver.
    const bool by_torch = opaque_torch_ && owner.provider != Provider::driver;
    if (loaded || by_torch || (opaque_ && exports == nullptr)) return std::nullopt;
    // A wheel's plain library may follow `import torch`, which shows these two to all.
    const bool alone =
        in_python_ || links_torch_ ||
        (artifact_.kind == Artifact::Kind::wheel && !is_one_of(owner.stem, {"cudart", "gomp"}));
    const bool certain = alone && !artifact_.preloads_globally;
    return Unresolved{certain ? Fault::not_linked : Fault::not_linked_maybe,
                      "lib" + owner.name + ".so"};
  }

  std::string library_with(const std::string& symbol) const {
    for (const auto& [stem, path] : runtime_.libraries) {
      const KnownLibrary* known = known_library(stem);
      if (known == nullptr || !(known->provider == Provider::torch || known->prefixes.empty()) ||
          names_.contains(stem) || (known->for_cuda && artifact_.claims.backend == "cpu") ||
          is_standard_cxx(symbol)) {
        continue;
      }
      if (ExportedNames::of(path).has(symbol)) return "lib" + known->name + ".so";
    }
    return {};
  }

  const Artifact& artifact_;
  const Linkage& linkage_;
  const Binary& binary_;
  const Runtime& runtime_;
  std::vector<const Binary*> inside_;
  std::set<std::string> names_;  // stems of all that is loaded from outside
  std::vector<const ExportedNames*> loaded_;
  bool opaque_ = false;        // one of them could export anything
  bool opaque_torch_ = false;  // one of them is Torch's, with unknown exports
  bool links_torch_ = false;
  bool in_python_ = false;
};

// A function as C++ spells it, without its result and its parameters.
std::string_view qualified_name(std::string_view spelled) {
  size_t start = 0;
  int depth = 0;
  for (size_t at = 0; at < spelled.size(); ++at) {
    depth += static_cast<int>(spelled[at] == '<') - static_cast<int>(spelled[at] == '>');
    if (depth == 0 && spelled[at] == ' ') start = at + 1;
    if (depth == 0 && spelled[at] == '(') return spelled.substr(start, at - start);
  }
  return spelled;
}

// The prefix ends where a template's arguments start, so all its instances and members have it.
Strings same_instance(const std::string& name, Strings others) {
  others.push_back(name);
  const Strings spelled = spell(others);
  Strings same;
  for (size_t i = 0; i + 1 < others.size(); ++i) {
    if (qualified_name(spelled[i]) == qualified_name(spelled.back())) same.push_back(others[i]);
  }
  return same;
}

// A changed signature is the commonest cause, so show what the function has become.
std::string nearest_overload(const std::string& name, const Runtime& runtime) {
  const std::string_view prefix = overload_prefix(name);
  const auto shared = [&](const std::string& other) {
    return std::ranges::mismatch(name, other).in1 - name.begin();
  };
  std::string best;
  for (const auto& [stem, path] : runtime.libraries) {
    const KnownLibrary* known = known_library(stem);
    if (prefix.empty() || !runtime.torch || known == nullptr || known->provider != Provider::torch)
      continue;
    Strings others = ExportedNames::of(path).starting_with(prefix, 256);
    if (!others.empty() && name[prefix.size()] == 'I') others = same_instance(name, others);
    for (const std::string& other : others) {
      if (other != name && shared(other) >= shared(best)) best = other;
    }
  }
  return best;
}

// The symbols of one binary that have one kind of fault, in any of the runtimes.
struct Faulty {
  Strings places;
  std::map<std::string, Strings> places_by_symbol;
  std::map<std::string, const Runtime*> last_runtime;

  void add(const std::string& symbol, const std::string& place, const Runtime& runtime) {
    append_new(places, {place});
    append_new(places_by_symbol[symbol], {place});
    last_runtime[symbol] = &runtime;
  }
};

Strings evidence_for(const Faulty& faulty, Fault fault) {
  Strings names;
  for (const auto& [symbol, places] : faulty.places_by_symbol)
    names.push_back(places.size() == faulty.places.size() ? symbol
                                                          : symbol + "\t" + join(places, ", "));
  Strings evidence;
  auto symbol = faulty.last_runtime.begin();
  for (const std::string& line : few_symbols(names)) {
    evidence.push_back(line);
    const auto& [name, runtime] = *symbol++;
    const std::string other = fault == Fault::not_exported && !line.starts_with("and ")
                                  ? nearest_overload(name, *runtime)
                                  : "";
    if (!other.empty())
      evidence.push_back(fmt::format("  {} has {}", runtime->torch_title(), spell({other})[0]));
  }
  return evidence;
}

std::string as_libraries(const Strings& files) {
  Strings names;
  for (const std::string& file : files) {
    if (const CudaLibrary* library = cuda_library(file)) names.push_back('"' + library->name + '"');
    if (library_stem(file) == "gomp") names.emplace_back("\"gomp\"");
  }
  return names.empty() ? ""
                       : fmt::format("; in a target, add {} to `libraries`", join(names, ", "));
}

Finding finding_for(const Binary& binary, Fault fault, const Faulty& faulty) {
  const std::string where = join(few(faulty.places), ", ");
  const std::string count = count_of(faulty.places_by_symbol.size(), "symbol");
  const bool certain = fault != Fault::not_linked_maybe && fault != Fault::nowhere_maybe;
  Finding finding{certain ? "undefined-symbol" : "unresolved-symbol", binary.path, "",
                  evidence_for(faulty, fault)};
  if (fault == Fault::not_exported) {
    finding.message = fmt::format("imports {} missing from {}", count, where);
    finding.fix =
        "build it against the version that it is for, use only what that exports, or claim other "
        "versions";
  } else if (fault == Fault::not_linked || fault == Fault::not_linked_maybe) {
    finding.message = fmt::format("imports {} of {}, which it does not load", count, where);
    finding.fix = "link it to " + where + as_libraries(faulty.places);
  } else if (fault == Fault::no_device_link) {
    finding.message = "has relocatable device code that no device link has joined";
    finding.fix =
        "link it with `nvcc -dlink`; a target gets that from a .cu file with `-rdc=true` in "
        "`nvcc-flags`";
  } else {
    finding.message = fmt::format("imports {} that none of its libraries defines", count);
    finding.fix = "add the source file that defines each to the build, or link to its library";
    const auto of_sanitizer = [](const auto& entry) {
      return starts_with_any(entry.first, {"__asan_", "__tsan_", "__ubsan_", "__sanitizer_"});
    };
    if (std::ranges::all_of(faulty.places_by_symbol, of_sanitizer)) finding.fix = kSanitizerFix;
  }
  return finding;
}

}  // namespace

void check_imports(const Artifact& artifact, const Linkage& linkage,
                   const std::vector<Runtime>& runtimes,
                   const std::map<std::string, Strings>& provided, Findings& findings) {
  for (const Binary& binary : artifact.binaries) {
    if (!fits(binary, artifact.claims) || binary.os == "darwin") continue;
    const Strings patterns = provided.contains(binary.path) ? provided.at(binary.path) : Strings{};
    std::map<Fault, Faulty> faults;
    for (const Runtime& runtime : runtimes) {
      const Resolver resolver(artifact, linkage, binary, runtime);
      for (const Import& import : binary.imports) {
        const auto unresolved = resolver.resolve(import);
        if (unresolved && std::ranges::none_of(patterns, [&](auto& pattern) {
              return glob_matches(pattern, import.name);
            }))
          faults[unresolved->fault].add(import.name, unresolved->where, runtime);
      }
    }
    for (const auto& [fault, faulty] : faults)
      findings.push_back(finding_for(binary, fault, faulty));
  }
}

}  // namespace km
