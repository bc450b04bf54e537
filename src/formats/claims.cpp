#include "formats/claims.hpp"

#include "formats/manylinux.hpp"
#include "formats/pep508.hpp"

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
    const auto torch = compact_version(number_after(label, marker));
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

bool read_framework(Strings& parts, Claims& claims) {
  const std::string head = join(parts, "-");
  for (const std::string_view marker : {"torch-stable-abi", "tvm-ffi", "torch"}) {
    if (!head.starts_with(marker)) continue;
    const std::string number = number_after(head, marker);
    const std::string rest = head.substr(marker.size() + number.size());
    const auto version = compact_version(number);
    if (!version || has(number, ".")) return false;
    if (marker == "torch-stable-abi") claims.stable_abi = version;
    if (marker == "tvm-ffi") claims.tvm_ffi = version;
    if (marker != "torch") return rest.empty();
    claims.torch = {*version};
    if (rest == "-cxx11") claims.string_abi = StringAbi::cxx11;
    if (rest == "-cxx98") claims.string_abi = StringAbi::cxx98;
    return rest.empty() || claims.string_abi != StringAbi::unknown;
  }
  return false;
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
  Strings parts = split(name, "-");
  Claims claims;
  if (parts.size() == 2 && parts[0] == "torch") {
    if (!is_one_of(parts[1],
                   {"cpu", "cuda", "rocm", "metal", "xpu", "neuron", "tpu", "npu", "universal"}))
      return std::nullopt;
    return Claims{.os = "any", .backend = parts[1], .torch_range = SpecifierSet()};
  }
  if (parts.size() < 4) return std::nullopt;
  const std::string compute = parts[parts.size() - 3];
  claims.cpu = parts[parts.size() - 2];
  claims.os = parts.back();
  parts.resize(parts.size() - 3);
  claims.backend = compute.substr(0, compute.find_first_of("0123456789"));
  const bool versioned = is_one_of(claims.backend, {"cu", "rocm", "xpu", "cann"});
  if (!read_framework(parts, claims) || !is_one_of(claims.cpu, {"x86_64", "aarch64"}) ||
      !is_one_of(claims.os, {"linux", "darwin", "windows"}) ||
      (versioned ? !parse_number(compute.substr(claims.backend.size()))
                 : !is_one_of(compute, {"cpu", "metal", "neuron", "tpu"}))) {
    return std::nullopt;
  }
  if (claims.backend == "cu") {
    claims.backend = "cuda";
    claims.cuda = parse_cuda_version(compute);
  }
  // The Hub's requirements.
  if (claims.os == "linux") claims.glibc = Version(2, 28);
  if (claims.os == "darwin") claims.macos = Version(claims.backend == "metal" ? 26 : 15, 0);
  claims.python = {PythonClaim::Abi::stable, Version(3, 9), "cp39-abi3"};
  return claims;
}

Claims wheel_claims(const WheelName& name, const CoreMetadata& metadata) {
  Claims claims{.python = python_claim(name), .distribution = canonical_name(name.name)};
  read_platforms(name.platform, claims);
  read_local_label(name.version.local, claims);
  read_requirements(metadata, claims);
  return claims;
}

void read_wheel_folder(const std::string& name, Claims& claims) {
  for (const std::string& word : split(name, "-")) {
    if (!claims.backend.empty()) return;
    if (word.starts_with("cu")) claims.cuda = parse_cuda_version(word);
    if (claims.cuda || word == "cpu") claims.backend = claims.cuda ? "cuda" : word;
  }
}

std::array<int, 3> preference(const Claims& claims) {
  const int cuda = claims.cuda.value_or(Version()).minor();
  if (const auto abi = claims.stable_abi) return {4, abi->major() * 1000 + abi->minor(), cuda};
  if (!claims.torch.empty()) return {3, claims.string_abi == StringAbi::unknown ? 1 : 0, cuda};
  if (claims.tvm_ffi) return {2, 0, cuda};
  return {claims.backend == "universal" ? 0 : 1};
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
