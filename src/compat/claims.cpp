// A variant's name has a grammar, which the `kernels` client defines in two spellings:
// "torch211-cxx11-cu130-x86_64-linux", and a dotted one that also names a Python. A name that the
// client would pass over claims nothing.
//
// A wheel has only its tags as a standard. Its CUDA and Torch are read from what publishers
// commonly write: a local version like "+cu128torch2.11", a requirement on torch, or the name of
// its folder.
#include "compat/claims.hpp"

#include <span>

#include "pypack/manylinux.hpp"
#include "pypack/pep508.hpp"

namespace km {
namespace {

// The digits and dots that follow `marker` in a label.
std::string number_after(std::string_view label, std::string_view marker) {
  const size_t at = label.find(marker);
  if (at == std::string_view::npos) return {};
  label.remove_prefix(at + marker.size());
  label = label.substr(0, label.find_first_not_of("0123456789."));
  return std::string(label.substr(0, label.find_last_not_of('.') + 1));
}

// "2.11.0", or "211" with its one digit of major.
std::optional<Version> compact_version(std::string number) {
  if (number.size() < 2) return std::nullopt;
  if (!has(number, ".")) number.insert(1, ".");
  return Version::parse(number);
}

// Some labels run the patch number on, as in "torch2110" and "torch280".
std::optional<Version> labelled_torch(std::string number) {
  if (!has(number, ".") && (number.size() == 4 || (number.size() == 3 && number[1] >= '3'))) {
    number.insert(number.size() - 1, ".");
    number.insert(1, ".");
  }
  return compact_version(number);
}

// "cu128torch2.11.0", "cu12torch2.8cxx11abitrue", "pt25cu121" and the like.
void read_local_label(const std::string& label, Claims& claims) {
  const std::string cuda = number_after(label, "cu");
  // "cu12" names only a major version.
  if (cuda.size() == 2) claims.cuda = Version::parse(cuda);
  if (cuda.size() > 2)
    claims.cuda = parse_cuda_version(has(cuda, ".") ? cuda : "cu" + cuda.substr(0, 3));
  if (claims.cuda) claims.backend = "cuda";
  if (label.starts_with("cpu")) claims.backend = "cpu";
  for (const char* marker : {"torch", "pt"}) {
    const auto torch = labelled_torch(number_after(label, marker));
    if (torch && torch->major() <= 3 && claims.torch.empty()) claims.torch = {*torch};
  }
  if (has(label, "cxx11abitrue")) claims.string_abi = StringAbi::cxx11;
  if (has(label, "cxx11abifalse")) claims.string_abi = StringAbi::cxx98;
}

void read_platforms(const Strings& tags, Claims& claims) {
  for (const std::string& tag : tags) {
    const auto glibc = parse_policy(tag);
    if (glibc && (!claims.glibc || glibc < claims.glibc)) claims.glibc = glibc;
    claims.os = tag == "any"                   ? "any"
                : tag.starts_with("win")       ? "windows"
                : tag.starts_with("macosx")    ? "darwin"
                : tag.starts_with("musllinux") ? "musl"
                                               : "linux";
    if (const Strings parts = split(tag, "_"); claims.os == "darwin" && parts.size() > 3) {
      const auto macos = Version::parse(parts[1] + "." + parts[2]);
      if (!claims.macos || macos < claims.macos) claims.macos = macos;
    }
    if (tag.ends_with("x86_64") || tag.ends_with("amd64")) claims.cpu = "x86_64";
    if (tag.ends_with("aarch64") || tag.ends_with("arm64")) claims.cpu = "aarch64";
  }
}

PythonClaim python_claim(const WheelName& name) {
  PythonClaim claim{.tag = join(name.python, ".") + "-" + join(name.abi, ".")};
  for (const std::string& tag : name.python) {
    const auto version = compact_version(tag.substr(std::min<size_t>(2, tag.size())));
    if (version && (!claim.version || version < claim.version)) claim.version = version;
  }
  // "cp312-none" is an old way to say "cp312-cp312".
  const bool one_python =
      name.python.size() == 1 && name.python[0].starts_with("cp") && claim.version;
  if (contains(name.abi, "abi3") || contains(name.abi, "abi3t")) {
    claim.abi = PythonClaim::Abi::stable;
  } else if (one_python || !contains(name.abi, "none")) {
    claim.abi = PythonClaim::Abi::exact;
    claim.tag = name.abi[0] == "none" ? name.python[0] : name.abi[0];
  }
  return claim;
}

void read_requirements(const CoreMetadata& metadata, Claims& claims) {
  const Version python = claims.python->version.value_or(Version(3, 12));
  auto environment = MarkerEnvironment::cpython(python.str(), claims.cpu,
                                                claims.os == "windows" ? "windows" : "linux");
  for (const std::string& text : metadata.get_all("Requires-Dist")) {
    const auto requirement = Requirement::parse(text);
    if (!requirement) continue;
    const std::string name = canonical_name(requirement->name);
    claims.requirements.push_back(name);
    if (name != "torch" || !requirement->applies(environment)) continue;
    if (!claims.torch_range) claims.torch_range.emplace();
    for (Specifier specifier : requirement->specifiers.specifiers) {
      if (const size_t plus = specifier.text.find('+'); plus != std::string::npos) {
        if (claims.backend.empty()) read_local_label(specifier.text.substr(plus + 1), claims);
        specifier.text.resize(plus);
      }
      claims.torch_range->specifiers.push_back(specifier);
    }
  }
}

// Reads the parts of a variant's name from the left.
class NameReader {
 public:
  explicit NameReader(std::string_view name) : parts_(split(name, "-")) {}

  bool done() const { return at_ == parts_.size(); }
  std::string next() { return done() ? "" : parts_[at_++]; }

  bool take(const Strings& words) {
    const auto rest = std::span(parts_).subspan(at_);
    if (rest.size() < words.size() || !std::equal(words.begin(), words.end(), rest.begin()))
      return false;
    at_ += words.size();
    return true;
  }

  // "torch-2.12" if `dotted`, else "torch212". Of those digits, the minor version has the last one
  // if `short_minor`, and else all but the first.
  std::optional<Version> versioned(Strings words, bool dotted, bool short_minor = false) {
    const size_t start = at_;
    const std::string last = dotted ? "" : words.back();
    if (!dotted) words.pop_back();
    std::string number = take(words) ? next() : "";
    number = number.starts_with(last) ? number.substr(last.size()) : "";
    if (!dotted && number.size() > 1) number.insert(short_minor ? number.size() - 1 : 1, ".");
    const auto version = Version::parse(number);
    if (version && version->size() == 2) return version;
    at_ = start;
    return std::nullopt;
  }

 private:
  Strings parts_;
  size_t at_ = 0;
};

bool read_framework(NameReader& name, bool dotted, Claims& claims) {
  claims.stable_abi = name.versioned({"torch", "stable", "abi"}, dotted);
  if (!claims.stable_abi) claims.tvm_ffi = name.versioned({"tvm", "ffi"}, dotted);
  if (claims.stable_abi || claims.tvm_ffi) return true;
  const auto torch = name.versioned({"torch"}, dotted);
  if (!torch) return claims.sdk = dotted && name.take({"sdk"});
  claims.torch = {*torch};
  claims.string_abi = name.take({"cxx11"})   ? StringAbi::cxx11
                      : name.take({"cxx98"}) ? StringAbi::cxx98
                                             : StringAbi::unknown;
  return true;
}

bool read_compute(NameReader& name, bool dotted, Claims& claims) {
  for (const char* backend : {"cpu", "metal", "neuron", "tpu"}) {
    if (!name.take({backend})) continue;
    claims.backend = claims.compute = backend;
    return true;
  }
  for (const std::string backend : {"cuda", "rocm", "xpu", "cann"}) {
    const std::string older = backend == "cuda" ? "cu" : backend;
    const auto version = name.versioned({dotted ? backend : older}, dotted, true);
    if (!version) continue;
    claims.backend = backend;
    claims.compute = older + version->compact();
    if (backend == "cuda") claims.cuda = version;
    return true;
  }
  return false;
}

bool read_python(NameReader& name, Claims& claims) {
  const auto version = name.versioned({"cpython"}, true);
  const std::string abi = name.next();
  if (!version || (abi != "abi3" && (abi != "abi3t" || *version < Version(3, 15)))) return false;
  claims.python = {PythonClaim::Abi::stable, version, "cp" + version->compact() + "-" + abi};
  return true;
}

// "torch-cuda", "mlx-metal", "sdk-cuda" or "sdk".
std::optional<Claims> noarch_claims(const Strings& parts) {
  Claims claims{.os = "any", .backend = parts.size() > 1 ? parts[1] : "", .sdk = parts[0] == "sdk"};
  // Before `kernels` 0.19.
  if (claims.backend == "npu") claims.backend = "cann";
  if (parts[0] == "torch") claims.torch_range.emplace();
  const bool named = contains(known_backends(), claims.backend) ||
                     claims.backend == (claims.sdk ? "" : "universal");
  return named && is_one_of(parts[0], {"torch", "mlx", "sdk"}) ? std::optional(claims)
                                                               : std::nullopt;
}

Version release_of(const Version& version) {
  return version.size() > 2 ? version : *Version::parse(version.series().str() + ".0");
}

}  // namespace

void Claims::override_with(const Claims& given) {
  if (given.glibc) glibc = given.glibc;
  if (given.macos) macos = given.macos;
  if (given.python) python = given.python;
  if (given.archs) archs = given.archs;
  if (given.stable_abi) stable_abi = given.stable_abi;
  if (!given.torch.empty()) torch = given.torch;
  if (given.cuda) {
    cuda = given.cuda;
    if (backend.empty()) backend = "cuda";
  }
}

std::optional<Claims> variant_claims(std::string_view name) {
  const Strings parts = split(name, "-");
  if (parts.empty() || join(parts, "-") != name) return std::nullopt;
  if (parts.size() <= 2) return noarch_claims(parts);
  const bool dotted = contains(parts, "cpython");
  NameReader reader(name);
  Claims claims{.python = PythonClaim{PythonClaim::Abi::stable, Version(3, 9), "cp39-abi3"}};
  if (!read_framework(reader, dotted, claims) ||
      (!read_compute(reader, dotted, claims) && !claims.sdk) ||
      (dotted && !read_python(reader, claims))) {
    return std::nullopt;
  }
  claims.cpu = reader.next();
  claims.os = reader.next();
  if (!reader.done() || !contains(known_cpus(), claims.cpu) ||
      !is_one_of(claims.os, {"linux", "darwin", "windows"})) {
    return std::nullopt;
  }
  // The Hub's requirements.
  if (claims.os == "linux") claims.glibc = Version(2, 28);
  if (claims.os == "darwin") claims.macos = Version(claims.backend == "metal" ? 26 : 15, 0);
  return claims;
}

std::optional<Variant> parse_variant(std::string_view name) {
  const auto claims = variant_claims(name);
  if (!claims || claims->os != "linux" || claims->sdk || claims->python->free_threaded() ||
      !is_one_of(claims->backend, {"cpu", "cuda"})) {
    return std::nullopt;
  }
  Variant variant{.framework = claims->tvm_ffi      ? Framework::tvm_ffi
                               : claims->stable_abi ? Framework::torch_stable
                                                    : Framework::torch,
                  .version = claims->torch.empty()
                                 ? claims->tvm_ffi.value_or(claims->stable_abi.value_or(Version()))
                                 : claims->torch[0],
                  .backend = claims->backend,
                  .cuda = claims->cuda,
                  .cpu = claims->cpu,
                  .cxx98 = claims->string_abi == StringAbi::cxx98};
  if (!has(name, "-cpython-") && variant.name() != name) return std::nullopt;
  return variant;
}

Claims wheel_claims(const WheelName& name, const CoreMetadata& metadata) {
  Claims claims{
      .python = python_claim(name), .distribution = canonical_name(name.name), .tags = name.tags()};
  // Installers ignore one that is not valid.
  for (const std::string& text : metadata.get_all("Requires-Python"))
    claims.python_range = SpecifierSet::parse(text).value_or(SpecifierSet());
  read_platforms(name.platform, claims);
  read_local_label(name.version.local, claims);
  read_requirements(metadata, claims);
  return claims;
}

void read_flavor_abi(const std::string& flavor, Claims& claims) {
  if (has(flavor, "-cxx11-")) claims.string_abi = StringAbi::cxx11;
  if (has(flavor, "-cxx98-")) claims.string_abi = StringAbi::cxx98;
}

void read_wheel_folder(const std::string& name, Claims& claims) {
  if (claims.string_abi == StringAbi::unknown) read_flavor_abi(name, claims);
  for (const std::string& word : split(name, "-")) {
    if (!claims.backend.empty()) return;
    if (word.starts_with("cu")) claims.cuda = parse_cuda_version(word);
    if (claims.cuda || word == "cpu") claims.backend = claims.cuda ? "cuda" : word;
  }
}

Preference preference(const Claims& claims) {
  if (claims.os == "any") {
    const int general = is_one_of(claims.backend, {"", "universal"}) ? 0 : 1;
    return {claims.sdk ? general - 2 : general};
  }
  const int backend = claims.backend.empty() ? -1
                      : claims.compute.starts_with("rocm")
                          ? claims.compute.back() - '0'
                          : claims.cuda.value_or(Version()).minor();
  const PythonClaim claim = claims.python.value_or(PythonClaim());
  const int python = claim.version.value_or(Version()).minor() - (claim.free_threaded() ? 1000 : 0);
  if (const auto abi = claims.stable_abi)
    return {5, abi->major() * 1000 + abi->minor(), backend, python};
  if (!claims.torch.empty())
    return {4, claims.string_abi == StringAbi::unknown ? 1 : 0, backend, python};
  return {claims.tvm_ffi ? 3 : claims.sdk ? 2 : 1, 0, backend, python};
}

std::vector<Version> claimed_torch(const Claims& claims, const std::vector<Version>& releases) {
  std::vector<Version> chosen;
  for (const Version& version : claims.torch) append_new(chosen, {release_of(version)});
  if (!chosen.empty()) return chosen;

  SpecifierSet range = claims.torch_range.value_or(SpecifierSet());
  if (claims.stable_abi) range.specifiers.push_back({">=", claims.stable_abi->str()});
  std::vector<Version> candidates = releases;
  bool bounded = false;
  for (const auto& [op, text] : range.specifiers) {
    if (!is_one_of(op, {"==", "===", ">=", ">", "~="})) continue;
    bounded = true;
    if (const auto named = Version::parse(number_after(text, "")))
      candidates.push_back(release_of(*named));
  }
  if (!bounded) return {};
  std::ranges::sort(candidates);
  for (const Version& version : candidates) {
    const bool new_series = chosen.empty() || chosen.back().series() != version.series();
    if (new_series && range.contains(PyVersion::parse(version.str()).value()))
      chosen.push_back(version);
  }
  return chosen;
}

}  // namespace km
