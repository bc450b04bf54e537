#include "testing/built.hpp"

#include "base/embedded.hpp"
#include "base/error.hpp"
#include "base/utf8.hpp"
#include "base/zip_reader.hpp"
#include "compat/claims.hpp"
#include "formats/document.hpp"
#include "pypack/pep508.hpp"
#include "pypack/unstated.hpp"
#include "pypack/wheel_layout.hpp"

namespace km {
namespace {

Value parse_metadata(std::string_view text, const std::string& name) {
  try {
    return parse_json(decode_text(text), name);
  } catch (const Error& error) {
    throw InputError(error.what(), "build it again, or copy it whole");
  }
}

void read_archs(const Value& metadata, Built& built) {
  if (built.claims.backend != "cuda") return;
  Archs& archs = built.claims.archs.emplace();
  for (const std::string& text : metadata.find("backend").find("archs").strings()) {
    if (const auto arch = Arch::parse(text)) archs.push_back(*arch);
  }
}

std::optional<Built> read_variant(const fs::path& dir) {
  const fs::path file = dir / "metadata.json";
  if (!variant_claims(dir.filename().native()) || !is_dir(dir)) return std::nullopt;
  if (!is_file(file)) {
    throw InputError(display_path(file) + " does not exist", "build it again, or copy it whole");
  }
  const Value metadata = parse_metadata(read_file(file), display_path(file));
  const Value depends = metadata.find("python-depends");
  for (const Value& item : depends.items()) {
    if (!is_valid_name(item.string())) item.fail("is not a package's name", "build it again");
  }
  Built built = variant_named(dir.filename(), depends.strings());
  built.path = dir;
  built.module = replace_all(metadata.find("name").string(), "-", "_");
  // The loader cannot do without it.
  metadata.find("id").string();
  read_archs(metadata, built);
  return built;
}

void read_requirements(const CoreMetadata& metadata, Built& built) {
  for (const std::string& text : metadata.get_all("Requires-Dist")) {
    const auto requirement = Requirement::parse(text);
    if (!requirement) {
      throw InputError(
          fmt::format("{} has a requirement that is not valid", display_path(built.path)),
          "see `kernmill audit`");
    }
    if (canonical_name(requirement->name) == "torch") continue;
    built.requirements.push_back(requirement->str());
  }
}

Built read_wheel(const fs::path& path, const std::string& shown) {
  const auto name = WheelName::parse(path.filename().string());
  if (!name) {
    throw InputError(display_path(path) + " is not named as a wheel is",
                     "keep the name that it was built with");
  }
  Built built{.name = shown, .path = path};
  const ZipReader zip(path);
  const ZipMember* core = find_info(zip.members(), "METADATA");
  for (const ZipMember& member : zip.members()) {
    const Strings parts = split(member.name, "/");
    if (parts.size() == 2 && parts[1] == "_ops.py") built.module = parts[0];
  }
  if (core == nullptr) {
    throw InputError(display_path(path) + " has no METADATA", "build it again");
  }
  const auto headers =
      with_unstated_requirements(CoreMetadata::parse(zip.read_small(*core, kMaxMetadataSize)), zip);
  Claims& claims = built.claims = wheel_claims(*name, headers);
  read_wheel_folder(path.parent_path().filename(), claims);
  if (claims.cuda && claims.cuda->size() > 1) claims.compute = "cu" + claims.cuda->compact();
  read_requirements(headers, built);
  if (const ZipMember* member = zip.find(built.module + "/metadata.json")) {
    const Value metadata = parse_metadata(zip.read_small(*member, kMaxMetadataSize),
                                          display_path(path / member->name));
    claims.backend = metadata.find("backend").find("type").string_or(claims.backend);
    read_archs(metadata, built);
  }
  return built;
}

}  // namespace

Specifier exactly(const Version& version) {
  return {"==", version.str() + (version.size() > 2 ? "" : ".*")};
}

std::optional<SpecifierSet> Built::torch() const {
  if (!claims.has_torch()) return std::nullopt;
  SpecifierSet range = claims.torch_range.value_or(SpecifierSet());
  if (claims.stable_abi) range.specifiers.push_back({">=", claims.stable_abi->str()});
  // A wheel may require less than it was built for.
  if (!claims.torch.empty() && !has(range.str(), "=="))
    range.specifiers.push_back(exactly(claims.torch[0].series()));
  return range;
}

std::optional<PythonVersion> Built::python() const {
  const auto& claim = claims.python;
  if (!claim || claim->abi != PythonClaim::Abi::exact || !claim->version) return std::nullopt;
  return {{*claim->version, claim->free_threaded()}};
}

Built variant_named(const std::string& name, const Strings& python_depends) {
  Built built{.name = name, .claims = variant_claims(name).value()};
  if (built.claims.backend == "universal") built.claims.backend.clear();
  if (const auto& version = built.claims.tvm_ffi)
    built.requirements = {"apache-tvm-ffi" + exactly(*version).str()};
  const Value packages =
      parse_toml(embedded("build-toml.toml"), "build-toml.toml").find("package-names");
  for (const std::string& depend : python_depends)
    built.requirements.push_back(packages.find(depend).string_or(depend));
  return built;
}

std::vector<Built> find_built(const fs::path& path) {
  if (!fs::exists(path)) return {};
  // Not canonical: the name of a link may be the one that says what it holds.
  fs::path top = fs::absolute(path).lexically_normal();
  if (!top.has_filename()) top = top.parent_path();
  if (is_wheel(top)) return {read_wheel(top, top.filename())};
  std::vector<Built> found;
  const auto search = [&](const fs::path& dir) {
    const size_t before = found.size();
    for (const std::string& name : folder_entries(dir)) {
      const fs::path file = dir / name;
      if (is_wheel(file)) found.push_back(read_wheel(file, file.lexically_relative(top)));
    }
    if (found.size() > before) return;
    if (const auto variant = read_variant(dir)) found.push_back(*variant);
  };
  search(top);
  if (!found.empty() && !found[0].wheel()) return found;
  for (const std::string& name : folder_entries(top)) {
    if (name != kVariantsFolder) search(top / name);
  }
  return found;
}

}  // namespace km
