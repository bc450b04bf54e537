#include "testing/built.hpp"

#include "base/embedded.hpp"
#include "base/error.hpp"
#include "base/zip_reader.hpp"
#include "formats/core_metadata.hpp"
#include "formats/document.hpp"
#include "formats/pep508.hpp"
#include "formats/variant.hpp"
#include "formats/wheel_name.hpp"

namespace km {
namespace {

constexpr const char* kDigits = "0123456789";

void set_compute(const std::string& compute, Built& built) {
  built.compute = compute;
  built.backend = built.cuda() ? "cuda" : compute.substr(0, compute.find_first_of(kDigits));
}

// Takes the names of other builders too, which Variant::parse does not. False for none of them.
bool read_variant_name(const std::string& name, Built& built) {
  Strings parts = split(name, "-");
  if (parts.size() == 2 && parts[0] == "torch") {
    built.torch.emplace();
    if (parts[1] != "universal") built.backend = parts[1] == "npu" ? "cann" : parts[1];
    built.rank = {built.backend.empty() ? 0 : 1};
    return built.backend.empty() || contains(known_backends(), built.backend);
  }
  if (parts.size() < 4) return false;
  const Strings target(parts.end() - 3, parts.end());
  parts.resize(parts.size() - 3);
  if (is_one_of(parts.back(), {"cxx11", "cxx98"})) {
    built.abi = parts.back();
    parts.pop_back();
  }
  const std::string head = join(parts, "-") + (parts.size() == 1 ? "-cxx11" : "");
  const auto variant = Variant::parse(head + "-cpu-x86_64-linux");
  if (!variant) return false;
  set_compute(target[0], built);
  built.cpu = target[1];
  built.os = target[2];
  const int cuda_minor = built.cuda().value_or(Version()).minor();
  if (variant->framework == Framework::tvm_ffi) {
    built.requirements = {"apache-tvm-ffi" + exactly(variant->version).str()};
    built.rank = {2, 0, cuda_minor};
  } else if (variant->framework == Framework::torch) {
    built.torch = {{exactly(variant->version)}};
    built.rank = {3, built.abi.empty() ? 1 : 0, cuda_minor};
  } else {
    built.torch = {{{">=", variant->version.str()}}};
    built.rank = {4, variant->version.minor(), cuda_minor};
  }
  return true;
}

Value parse_metadata(std::string_view text, const std::string& name) {
  try {
    return parse_json(decode_text(text), name);
  } catch (const Error& error) {
    throw InputError(error.what(), "build it again, or copy it whole");
  }
}

void read_archs(const Value& metadata, Built& built) {
  if (built.backend != "cuda") return;
  for (const std::string& text : metadata.find("backend").find("archs").strings()) {
    if (const auto arch = Arch::parse(text)) built.archs.push_back(*arch);
  }
}

std::optional<Built> read_variant(const fs::path& dir) {
  Built built{.name = dir.filename(), .path = dir};
  const fs::path file = dir / "metadata.json";
  if (!is_dir(dir) || !read_variant_name(built.name, built)) return std::nullopt;
  if (!is_file(file)) {
    throw InputError(display_path(file) + " does not exist", "build it again, or copy it whole");
  }
  const Value metadata = parse_metadata(read_file(file), display_path(file));
  built.module = replace_all(metadata.find("name").string(), "-", "_");
  // The loader cannot do without it.
  metadata.find("id").string();
  read_archs(metadata, built);
  const Value packages =
      parse_toml(embedded("testing/packages.toml"), "packages.toml").find("python-depends");
  for (const Value& item : metadata.find("python-depends").items()) {
    if (!is_valid_name(item.string())) item.fail("is not a package's name", "build it again");
    built.requirements.push_back(packages.find(item.string()).string_or(item.string()));
  }
  return built;
}

// A local version or a folder's name, such as "cu128torch2.11.0".
void read_label(const std::string& label, Built& built) {
  for (const std::string& word : split(replace_all(label, "torch", "-"), "-._")) {
    const bool cuda = word.starts_with("cu") && parse_cuda_version(word);
    if (built.compute.empty() && (cuda || word == "cpu")) set_compute(word, built);
  }
  const size_t at = label.find("torch");
  if (at == std::string::npos) return;
  const std::string rest = label.substr(at + 5);
  const Strings numbers = split(rest.substr(0, rest.find_first_not_of("0123456789.")), ".");
  const auto series =
      numbers.size() > 1 ? Version::parse(numbers[0] + "." + numbers[1]) : Version();
  if (!series || series->size() < 2) return;
  if (!built.torch) built.torch.emplace();
  if (!has(built.torch->str(), "==")) built.torch->specifiers.push_back(exactly(*series));
}

void read_tags(const WheelName& name, Built& built) {
  built.tags = name.tags();
  const std::string platform = join(name.platform, ".");
  if (platform != "any") {
    built.os = has(platform, "linux") ? "linux" : has(platform, "macosx") ? "darwin" : "windows";
    for (const std::string& cpu : known_cpus()) {
      if (platform.ends_with(cpu)) built.cpu = cpu;
    }
  }
  if (name.abi.size() == 1 && name.abi[0].starts_with("cp3")) {
    built.python = Version::parse("3." + name.abi[0].substr(3));
  }
}

void read_requirements(const ZipReader& zip, const ZipMember& member, Built& built) {
  const auto metadata = CoreMetadata::parse(zip.read_small(member, kMaxMetadataSize));
  for (const std::string& text : metadata.get_all("Requires-Dist")) {
    const auto requirement = Requirement::parse(text);
    if (!requirement) {
      throw InputError(
          fmt::format("{} has a requirement that is not valid", display_path(built.path)),
          "see `kernmill audit`");
    }
    if (canonical_name(requirement->name) == "torch" && !requirement->marker) {
      if (!built.torch) built.torch.emplace();
      append(built.torch->specifiers, requirement->specifiers.specifiers);
    } else {
      built.requirements.push_back(requirement->str());
    }
  }
}

Built read_wheel(const fs::path& path, const std::string& shown) {
  const auto name = WheelName::parse(path.filename().string());
  if (!name) {
    throw InputError(display_path(path) + " is not named as a wheel is",
                     "keep the name that it was built with");
  }
  Built built{.name = shown, .path = path, .wheel = true};
  read_tags(*name, built);
  const ZipReader zip(path);
  const ZipMember* core = nullptr;
  for (const ZipMember& member : zip.members()) {
    const Strings parts = split(member.name, "/");
    if (parts.size() != 2) continue;
    if (parts[0].ends_with(".dist-info") && parts[1] == "METADATA") core = &member;
    if (parts[1] == "_ops.py") built.module = parts[0];
  }
  if (core == nullptr) {
    throw InputError(display_path(path) + " has no METADATA", "build it again");
  }
  read_requirements(zip, *core, built);
  read_label(name->version.local, built);
  read_label(path.parent_path().filename(), built);
  if (const ZipMember* member = zip.find(built.module + "/metadata.json")) {
    const Value metadata = parse_metadata(zip.read_small(*member, kMaxMetadataSize),
                                          display_path(path / member->name));
    built.backend = metadata.find("backend").find("type").string_or(built.backend);
    read_archs(metadata, built);
  }
  return built;
}

std::vector<fs::path> entries_of(const fs::path& dir) {
  std::vector<fs::path> entries;
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator(dir, ignored)) {
    if (!entry.path().filename().string().starts_with('.')) entries.push_back(entry.path());
  }
  std::ranges::sort(entries);
  return entries;
}

bool is_wheel(const fs::path& path) { return path.extension() == ".whl" && is_file(path); }

}  // namespace

std::optional<Version> Built::cuda() const {
  return compute.starts_with("cu") ? parse_cuda_version(compute) : std::nullopt;
}

Specifier exactly(const Version& version) {
  return {"==", version.str() + (version.size() > 2 ? "" : ".*")};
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
    for (const fs::path& file : entries_of(dir)) {
      if (is_wheel(file)) found.push_back(read_wheel(file, file.lexically_relative(top)));
    }
    // Wheels of equal name lie in folders that are named as variants are.
    if (found.size() > before) return;
    if (const auto variant = read_variant(dir)) found.push_back(*variant);
  };
  search(top);
  if (!found.empty() && !found[0].wheel) return found;
  for (const fs::path& entry : entries_of(top)) search(entry);
  return found;
}

}  // namespace km
