#include "publish/shipment.hpp"

#include <sys/stat.h>

#include <set>

#include "base/error.hpp"
#include "base/hash.hpp"
#include "base/zip_reader.hpp"
#include "package/editable.hpp"
#include "pypack/core_metadata.hpp"
#include "pypack/pep508.hpp"
#include "pypack/wheel_layout.hpp"

namespace km {
namespace {

// For another builder's wheel: "cu128" of "0.1+cu128torch2.11".
std::string variant_in_label(const std::string& label) {
  for (const std::string& part : split(label, ".")) {
    if (starts_with_any(part, {"cpu", "xpu"})) return part.substr(0, 3);
    if (part.starts_with("metal")) return "metal";
    if (!part.starts_with("cu")) continue;
    const size_t end = std::min(part.find_first_not_of("0123456789", 2), part.size());
    if (end > 2) return part.substr(0, end);
  }
  return {};
}

bool is_variant_word(const std::string& name) {
  return std::ranges::all_of(name, [](char c) { return is_word_char(c) || c == '-'; }) &&
         (variant_in_label(backend_of_variant(name)) == backend_of_variant(name) ||
          starts_with_any(backend_of_variant(name), {"rocm", "xpu"}));
}

std::vector<HubVariant> variants_in(const fs::path& folder) {
  std::vector<HubVariant> variants;
  for (const std::string& name : folder_entries(folder)) {
    const fs::path file = folder / name / "metadata.json";
    if (!is_file(file)) continue;
    variants.push_back({name, folder / name, read_json(file)});
  }
  return variants;
}

// When a file or a link itself was written. A folder's time says nothing of its variants.
std::pair<time_t, long> link_time(const fs::path& path) {
  struct stat info{};
  if (lstat(path.c_str(), &info) != 0 || S_ISDIR(info.st_mode)) return {};
  return {info.st_mtim.tv_sec, info.st_mtim.tv_nsec};
}

}  // namespace

std::optional<DistFile> DistFile::named(const fs::path& path) {
  DistFile file{.name = path.filename(), .path = path};
  constexpr std::string_view kEnding = ".tar.gz";
  if ((file.wheel = WheelName::parse(file.name))) {
    file.project = canonical_name(file.wheel->name);
    file.release = file.wheel->version.without_local().str();
    return file;
  }
  const size_t dash = file.name.rfind('-');
  if (!file.name.ends_with(kEnding) || dash == std::string::npos) return std::nullopt;
  const auto version =
      PyVersion::parse(file.name.substr(dash + 1, file.name.size() - dash - 1 - kEnding.size()));
  if (!version || !is_valid_name(file.name.substr(0, dash))) return std::nullopt;
  file.project = canonical_name(file.name.substr(0, dash));
  file.release = version->str();
  return file;
}

void DistFile::read(const fs::path& folder) {
  sha256 = sha256_file(path);
  if (sha256.empty()) throw_errno("read", path);
  size = fs::file_size(path);
  if (!wheel) return;
  const ZipReader zip(path);
  if (const ZipMember* member = find_info(zip.members(), "METADATA"))
    metadata = zip.read_small(*member, kMaxMetadataSize);
  record = BuildRecord::of(zip);
  editable = std::ranges::any_of(zip.members(), is_editable_member, &ZipMember::name);
  const std::string parent = path.parent_path().filename();
  variant = record ? record->variant
            : path.parent_path() != folder && is_variant_word(parent)
                ? parent
                : variant_in_label(wheel->version.local);
  if (!variant.empty() && !is_variant_word(variant) &&
      !std::ranges::all_of(variant, is_word_char)) {
    throw InputError(fmt::format("{} names no valid variant", display_path(path)),
                     "build it again");
  }
  // `retag` may have changed the label since.
  if (record && has(record->release, "+") && wheel->version.str().starts_with(record->release)) {
    release = record->release;
  }
}

std::string DistFile::stem() const { return fmt::format("{}-{}", escaped_name(project), release); }

std::string HubVariant::commit() const {
  return metadata.find("provenance").find("kernel").find("commit").string_or("");
}

std::vector<DistFile> find_dist_files(const fs::path& folder) {
  const auto enter = [&](const fs::path& dir) {
    const fs::path inner = dir.lexically_relative(folder);
    return std::distance(inner.begin(), inner.end()) <= 2 &&
           !dir.filename().native().starts_with('.');
  };
  std::vector<DistFile> files;
  for (const std::string& name : list_files(folder, enter)) {
    auto file = DistFile::named(folder / name);
    // Installers do not take PEP 825 variants yet.
    if (file && (!file->wheel || file->wheel->label.empty())) files.push_back(std::move(*file));
  }
  return files;
}

std::vector<HubVariant> find_hub_variants(
    const fs::path& path, const std::function<bool(const HubVariant&)>& is_current) {
  std::vector<HubVariant> result = variants_in(path / "result");
  std::vector<HubVariant> build = variants_in(path / "build");
  if (result.empty()) return build.empty() ? variants_in(path) : build;
  if (build.empty()) return result;
  const auto rank = [&](const std::vector<HubVariant>& variants) {
    // Nix dates its files in 1970, but not the link.
    auto newest = link_time(variants[0].dir.parent_path());
    for (const HubVariant& variant : variants)
      newest = std::max(newest, link_time(variant.dir / "metadata.json"));
    return std::pair(is_current && std::ranges::any_of(variants, is_current), newest);
  };
  return rank(build) > rank(result) ? build : result;
}

std::string backend_of_variant(const std::string& variant) {
  return variant.substr(variant.rfind('-') + 1);
}

Strings variants_of(const DistFiles& files) {
  std::set<std::string> variants;
  for (const DistFile* file : files) {
    if (!file->variant.empty()) variants.insert(file->variant);
  }
  return {variants.begin(), variants.end()};
}

DistFiles choose_files(const Shipment& shipment, const Strings& variants, bool sdist,
                       const std::string& setting) {
  DistFiles all;
  DistFiles chosen;
  for (const DistFile& file : shipment.files) {
    all.push_back(&file);
    const bool named = variants.empty() || file.variant.empty() ||
                       contains(variants, file.variant) ||
                       contains(variants, backend_of_variant(file.variant));
    if (file.wheel ? named : sdist) chosen.push_back(&file);
  }
  if (const Strings known = variants_of(all); !known.empty() && variants_of(chosen).empty()) {
    throw InputError(fmt::format("{} is {}, but the matrix has only {}", setting,
                                 join(variants, ", "), join(known, ", ")),
                     "name one of those, or add it to the matrix");
  }
  if (chosen.empty()) throw InputError("there is no wheel to publish", "run `kernmill wheel`");
  return chosen;
}

std::map<std::string, DistFiles> group_files(
    const DistFiles& files, const std::function<std::string(const std::string&)>& place_of,
    const std::string& hint) {
  std::map<std::string, DistFiles> places;
  for (const std::string& variant : variants_of(files)) places[place_of(variant)];
  if (places.empty()) places[place_of("")];
  for (auto& [place, group] : places) {
    for (const DistFile* file : files) {
      if (!file->variant.empty() && place_of(file->variant) != place) continue;
      const auto same = std::ranges::find(group, file->name, &DistFile::name);
      if (same == group.end()) {
        group.push_back(file);
      } else if ((*same)->variant != file->variant) {
        throw InputError(fmt::format("{} would get {} for both {} and {}", place, file->name,
                                     (*same)->variant, file->variant),
                         hint);
      } else if ((*same)->sha256 != file->sha256) {
        throw InputError(fmt::format("{} and {} differ, and would have one name",
                                     display_path((*same)->path), display_path(file->path)),
                         "remove one, or put each into a folder named like its variant");
      }
    }
  }
  return places;
}

}  // namespace km
