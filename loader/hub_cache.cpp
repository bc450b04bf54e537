#include "loader/hub_cache.hpp"

#include <unistd.h>

#include "base/hash.hpp"
#include "base/locks.hpp"
#include "formats/document.hpp"
#include "hub/metadata.hpp"
#include "hub/settings.hpp"

namespace km::loader {
namespace {

constexpr const char* kTrustFile = "kernmill/v1/publisher";

using Listing = std::optional<std::vector<HubEntry>>;

// The SHA-256 of the rest, then "<blob> <size> <path>" for each file.
Listing parse_own_listing(std::string_view text) {
  const size_t end = text.find('\n');
  if (end == std::string_view::npos || text.substr(0, end) != sha256(text.substr(end + 1)))
    return std::nullopt;
  std::vector<HubEntry> files;
  for (const std::string_view row : lines(text.substr(end + 1))) {
    const size_t first = row.find(' ');
    const size_t second = row.find(' ', first + 1);
    const auto size = parse_number(row.substr(first + 1, second - first - 1));
    files.push_back(
        {std::string(row.substr(second + 1)), std::string(row.substr(0, first)), size.value_or(0)});
    if (!size || !files.back().is_sound()) return std::nullopt;
  }
  return files;
}

Listing parse_python_listing(std::string_view text) try {
  const Value document = parse_json(text, "listing");
  if (document.find("format_version").integer() != 1) return std::nullopt;
  std::vector<HubEntry> files;
  for (const Value& entry : document.find("files").entries()) {
    if (!entry.key().starts_with("build/") || is_bytecode(entry.key())) continue;
    const Value large_size = entry.find("lfs_size");
    files.push_back(
        {entry.key(), entry.find("lfs_sha256").string_or(entry.find("blob_id").string()),
         static_cast<uint64_t>((large_size ? large_size : entry.find("size")).integer())});
    if (!files.back().is_sound()) return std::nullopt;
  }
  return files;
} catch (const Error&) {
  return std::nullopt;
}

void write_if_possible(const fs::path& path, std::string_view text) try {
  write_file(path, text);
} catch (const Error&) {
  // The kernel is usable without; the next load asks the Hub again.
}

// `target` leads from the link's final place to `blob`.
void place_link(const fs::path& blob, const std::string& target, const fs::path& at) {
  make_dirs(at.parent_path());
  if (hub_uses_links() && (symlink(target.c_str(), at.c_str()) == 0 || is_file(at))) return;
  // A link whose blob was lost under another name, or a file system without links.
  AtomicFile copy(at);
  if (!stream_file(blob, [&](std::string_view piece) { copy.write(piece); }))
    throw_errno("read", blob);
  copy.commit();
}

}  // namespace

HubCache::HubCache(fs::path root, const std::string& repository)
    : root_(std::move(root)), dir_(root_ / ("kernels--" + replace_all(repository, "/", "--"))) {}

fs::path HubCache::blob_lock(const HubEntry& file) const {
  return root_ / ".locks" / dir_.filename() / (file.blob + ".lock");
}

std::string HubCache::read_ref(const std::string& name) const {
  if (!member_path_problem(name).empty()) return {};
  const std::string commit(trim(try_read_file(dir_ / "refs" / name).value_or("")));
  return is_git_hash(commit) ? commit : "";
}

void HubCache::write_ref(const std::string& name, const std::string& commit) const {
  if (member_path_problem(name).empty() && read_ref(name) != commit)
    write_if_possible(dir_ / "refs" / name, commit);
}

std::optional<bool> HubCache::read_trust() const {
  const auto text = try_read_file(dir_ / kTrustFile);
  return text ? std::optional(text == "trusted") : std::nullopt;
}

void HubCache::write_trust(bool trusted) const {
  // Nothing is made for a repository that was never fetched from.
  if (is_dir(dir_) && read_trust() != trusted)
    write_if_possible(dir_ / kTrustFile, trusted ? "trusted" : "untrusted");
}

Listing HubCache::read_listing(const std::string& commit) const {
  if (auto own = parse_own_listing(try_read_file(dir_ / "kernmill/v1" / commit).value_or("")))
    return own;
  const auto text = try_read_file(dir_ / "trees" / (commit + ".json"));
  return text ? parse_python_listing(*text) : std::nullopt;
}

void HubCache::write_listing(const std::string& commit, const std::vector<HubEntry>& files) const {
  std::string rows;
  for (const HubEntry& file : files)
    rows += fmt::format("{} {} {}\n", file.blob, file.size, file.path);
  // `hf cache ls` calls a repository without this folder damaged.
  std::error_code ignored;
  fs::create_directories(dir_ / "snapshots", ignored);
  write_if_possible(dir_ / "kernmill/v1" / commit, sha256(rows) + "\n" + rows);
}

void HubCache::link(const std::string& commit, const std::string& folder,
                    std::vector<HubEntry> files) const {
  // In a folder that exists, the file that makes it a kernel comes last.
  std::ranges::partition(
      files, [&](const HubEntry& file) { return file.path != folder + "/metadata.json"; });
  const auto fill = [&](const fs::path& base) {
    for (const HubEntry& file : files) {
      std::string target = "../../blobs/" + file.blob;
      for (auto depth = std::ranges::count(file.path, '/'); depth > 0; --depth)
        target.insert(0, "../");
      if (!is_file(base / file.path)) place_link(blob(file), target, base / file.path);
    }
  };
  const fs::path place = snapshot(commit) / folder;
  if (!is_dir(place)) {
    // As deep as a snapshot, so that the links hold in both.
    const ScratchDir staging(dir_ / "kernmill");
    fill(staging.path());
    make_dirs(place.parent_path());
    if (rename((staging.path() / folder).c_str(), place.c_str()) == 0) return;
  }
  fill(snapshot(commit));
}

Strings HubCache::escapes(const fs::path& folder, const Strings& files) const {
  // A repository's own folder may be a link to another disk.
  const std::string root = fs::canonical(root_) / "";
  const std::string own = fs::canonical(dir_) / "";
  Strings faults;
  for (const std::string& file : files) {
    if (!starts_with_any(fs::canonical(folder / file).native(), {root, own}))
      faults.push_back(file + " leads out of the cache");
  }
  return faults;
}

}  // namespace km::loader
