#include "package/own_outputs.hpp"

#include <set>

#include "base/archive.hpp"
#include "base/error.hpp"
#include "base/hash.hpp"
#include "base/locks.hpp"
#include "base/user_files.hpp"
#include "base/zip_reader.hpp"
#include "hub/metadata.hpp"
#include "package/build_record.hpp"
#include "pypack/core_metadata.hpp"
#include "pypack/wheel_layout.hpp"

namespace km {
namespace {

// Absent if there is none that can be read.
Value metadata_in(const fs::path& dir) {
  try {
    const Value metadata = read_json(dir / "metadata.json");
    metadata.find("provenance").find("kernmill").entries();  // for its errors
    return metadata;
  } catch (const Error&) {
    return {};
  }
}

bool is_own_variant(const Value& metadata) {
  return static_cast<bool>(metadata.find("provenance").find("kernmill"));
}

// Whether it is as the build of a variant beside it left it. One that records no sources has
// recorded no card either, and `unrecorded` says whether to take it for its card.
bool holds_built_card(const fs::path& dir, const std::function<bool(const Value&)>& unrecorded) {
  const std::string digest = sha256_file(dir / "CARD.md");
  return !digest.empty() && std::ranges::any_of(folder_entries(dir), [&](const std::string& name) {
    const Value metadata = metadata_in(dir / name);
    const Lineage lineage = Lineage::of_variant(metadata);
    return lineage.sources.empty() ? metadata && unrecorded(metadata) : lineage.card == digest;
  });
}

}  // namespace

std::string wheel_builder(const fs::path& wheel) {
  const ZipReader zip(wheel);
  const ZipMember* member = find_info(zip.members(), "WHEEL");
  if (member == nullptr) return {};
  const std::string line =
      CoreMetadata::parse(zip.read_small(*member, kMaxMetadataSize)).get("Generator");
  return line.substr(0, line.find(' '));
}

// An sdist names no builder, but ours always names kernmill in its manifest.
bool is_own_sdist(const fs::path& archive) {
  const ScratchDir scratch(temporary_folder());
  unpack(archive, scratch.path(), [](std::string_view name) {
    return name.substr(name.find('/') + 1) == "pyproject.toml" ? "manifest" : "";
  });
  return has(try_read_file(scratch.path() / "manifest").value_or(""), "kernmill");
}

void claim_wheel(const fs::path& path, const std::string& builder) {
  claim_place(path, [&](const fs::path& wheel) { return wheel_builder(wheel) == builder; });
}

void claim_sdist(const fs::path& path) { claim_place(path, is_own_sdist); }

void claim_variant(const fs::path& dir, bool of_any_builder) {
  const Value metadata = metadata_in(dir);
  const auto files = [&] {
    return list_files(dir, [](auto& inner) { return !fs::is_symlink(inner); });
  };
  const auto is_python = [](const std::string& name) { return name.ends_with(".py"); };
  claim_place(dir, [&](const fs::path&) {
    return of_any_builder ? metadata || std::ranges::any_of(files(), is_python)
                          : is_own_variant(metadata);
  });
  if (!metadata.find("digest")) return;
  std::set<std::string> listed;
  for (const Value& file : metadata.find("digest").find("files").entries())
    listed.insert(file.key());
  for (const std::string& name : files()) {
    if (!needs_digest(name) || listed.contains(name) || name.ends_with(".DS_Store") ||
        fs::is_empty(dir / name))
      continue;
    throw InputError(fmt::format("{} is no part of the variant, and would be lost with it",
                                 display_path(dir / name)),
                     "move it away, or name another folder with --out");
  }
}

void claim_card(const fs::path& dir, const std::string& card, bool of_any_builder) {
  claim_place(dir / "CARD.md", [&](const fs::path& file) {
    return try_read_file(file) == card || holds_built_card(dir, [&](const Value& metadata) {
             return of_any_builder || is_own_variant(metadata);
           });
  });
}

void put_card(const fs::path& dir, const std::optional<std::string>& card) {
  const fs::path file = dir / "CARD.md";
  if (card && try_read_file(file) != card) write_file(file, *card);
  if (!card && !fs::is_symlink(file) && holds_built_card(dir, [](const Value&) { return false; }))
    fs::remove(file);
}

}  // namespace km
