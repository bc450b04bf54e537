// An index is only ever added to. `make_plan` reads the pages that are there, puts a link for each
// file into them, and lists every file whose bytes would change. It runs twice: once to show the
// plan and find conflicts, and again under the folder's lock, since another job may be publishing
// to the same folder.
#include "publish/static_index.hpp"

#include <unistd.h>

#include <set>

#include "base/console.hpp"
#include "base/hash.hpp"
#include "base/locks.hpp"
#include "base/process.hpp"
#include "base/user_files.hpp"
#include "publish/provenance.hpp"
#include "publish/secrets.hpp"
#include "publish/simple_page.hpp"
#include "publish/uv_pins.hpp"
#include "pypack/core_metadata.hpp"
#include "pypack/pep508.hpp"

namespace km {
namespace {

SimplePage page_at(const fs::path& path, const std::string& title) {
  if (!fs::exists(path)) return SimplePage::blank(title);
  return SimplePage(read_text(path));
}

PageLink link_to(const DistFile& file, const std::string& address, const PageLink* earlier) {
  PageLink link{file.name, fmt::format("{}#sha256={}", address, file.sha256)};
  // Such as `data-yanked`.
  if (earlier != nullptr && earlier->sha256() == file.sha256) link.attributes = earlier->attributes;
  if (!file.wheel) return link;
  // Installers before 2023 know only the second.
  link.attributes["data-core-metadata"] = link.attributes["data-dist-info-metadata"] =
      "sha256=" + sha256(file.metadata);
  if (const std::string python = CoreMetadata::parse(file.metadata).get("Requires-Python");
      !python.empty()) {
    link.attributes["data-requires-python"] = python;
  }
  return link;
}

void copy_checked(const DistFile& file, const fs::path& to) {
  AtomicFile copy(to);
  Sha256 hash;
  stream_file(file.path, [&](std::string_view piece) {
    throw_if_interrupted();
    copy.write(piece);
    hash.update(piece);
  });
  if (hash.finish() != file.sha256) {
    throw Error(display_path(file.path) + " changed while it was being published",
                "let the build finish, then publish again");
  }
  copy.commit();
}

}  // namespace

void StaticIndex::check() {
  if (settings_.dir.empty()) {
    throw InputError("no folder is named for the index",
                     "pass --index-dir, or set `dir` in [tool.kernmill.publish.index]");
  }
  DistFiles files =
      choose_files(shipment_, settings_.variants, settings_.sdist, "`variants` for the index");
  for (const DistFile* file : files) {
    if (github_ == nullptr || github_->takes(*file)) continue;
    throw InputError(fmt::format("the index would point at {}, which no release gets", file->name),
                     "give both tables the same `variants` and `sdist`");
  }
  // A workflow pushes the folder only once everything else is public.
  constexpr uint64_t kMaxPushedFile = uint64_t{100} << 20;
  const bool pushed = get_env("GITHUB_ACTIONS") == "true" && fs::exists(settings_.dir / ".git");
  for (const DistFile* file : files) {
    if (github_ != nullptr || !pushed || file->size <= kMaxPushedFile) continue;
    throw Error(fmt::format("{} has {}, and GitHub takes no file over 100 MiB into a branch",
                            file->name, format_size(file->size)),
                "set `files = \"github\"` in [tool.kernmill.publish.index]");
  }
  const auto root_of = [&](const std::string& variant) {
    const std::string root = replace_all(replace_all(settings_.root, "{variant}", variant),
                                         "{backend}", backend_of_variant(variant));
    return without_final_slash(fs::path("./" + root).lexically_normal());
  };
  roots_ =
      group_files(files, root_of, "put {variant} into `root` in [tool.kernmill.publish.index]");
}

void StaticIndex::sign_in() {
  fs::path dir = settings_.dir;
  while (!fs::exists(dir)) dir = dir.parent_path();
  if (!is_dir(dir) || access(dir.c_str(), W_OK) != 0) {
    throw InputError(fmt::format("the index cannot be written: {} is {}", display_path(dir),
                                 is_dir(dir) ? "read-only" : "a file"),
                     "name another folder with --index-dir");
  }
}

void StaticIndex::plan_text(const fs::path& path, const std::string& text, bool is_page,
                            Place& place) {
  const auto earlier = try_read_file(path);
  if (earlier == text) return;
  writes_.push_back({path, nullptr, text, is_page});
  place.changes.push_back(
      {earlier ? "update" : "create", path.lexically_relative(settings_.dir), text.size()});
}

void StaticIndex::plan_records(
    const fs::path& folder, const DistFiles& files, Place& place,
    const std::function<bool(const std::string&, const std::string&)>& is_listed) {
  std::map<std::string, Provenance> records;
  for (const DistFile* file : files) {
    const auto [at, is_new] = records.try_emplace(file->stem(), file->stem());
    if (const auto earlier = try_read_file(folder / at->second.json_name()); earlier && is_new) {
      at->second.merge(*earlier, is_listed);
    }
    at->second.add(*file, shipment_);
  }
  for (const auto& [stem, record] : records) {
    plan_text(folder / record.json_name(), record.json(), false, place);
    plan_text(folder / record.checksums_name(), record.checksums(), false, place);
  }
}

void StaticIndex::plan_project(const std::string& root, const DistFiles& files, Place& place) {
  const std::string& project = files[0]->project;
  const fs::path folder = (settings_.dir / root / project).lexically_normal();
  SimplePage page = page_at(folder / "index.html", "Links for " + project);
  const Strings variants = variants_of(files);
  Strings conflicts;
  for (const DistFile* file : files) {
    const PageLink* earlier = page.find(file->name);
    const std::string stored = sha256_file(folder / file->name);
    std::string listed = stored;
    if (earlier != nullptr && !earlier->sha256().empty()) listed = earlier->sha256();
    const bool is_new = earlier == nullptr && stored.empty();
    const bool differs = !is_new && listed != file->sha256;
    if (differs && !clobber_) conflicts.push_back(file->name);
    const bool copies = github_ == nullptr && stored != file->sha256;
    if (copies) writes_.push_back({folder / file->name, file});
    const char* action = github_ != nullptr ? "link" : "copy";
    place.changes.push_back({differs                        ? "replace"
                             : copies || earlier == nullptr ? action
                                                            : "keep",
                             (folder / file->name).lexically_relative(settings_.dir), file->size});
    if (github_ == nullptr && file->wheel) {
      plan_text(folder / (file->name + ".metadata"), file->metadata, false, place);
    }
    page.put(link_to(*file,
                     github_ == nullptr
                         ? http::percent_encode(file->name)
                         : github_->url_of(*file, variants.empty() ? "" : variants[0]),
                     earlier));
  }
  refuse_to_replace(place.name, conflicts);
  plan_records(folder, files, place, [&](const std::string& name, const std::string& sha256) {
    const PageLink* link = page.find(name);
    return link != nullptr && link->sha256() == sha256;
  });
  plan_text(folder / "index.html", page.html(), true, place);
}

void StaticIndex::make_plan() {
  places.clear();
  writes_.clear();
  for (const auto& [root, files] : roots_) {
    const fs::path folder = (settings_.dir / root).lexically_normal();
    const std::string base = settings_.url.empty()
                                 ? "file://" + http::percent_encode(settings_.dir.native(), "/")
                                 : settings_.url;
    Place place{"the index " + without_final_slash(display_path(folder)),
                without_final_slash(base) +
                    (root == "." ? "/" : fmt::format("/{}/", http::percent_encode(root, "/")))};
    std::map<std::string, DistFiles> by_project;
    for (const DistFile* file : files) by_project[file->project].push_back(file);
    SimplePage page = page_at(folder / "index.html", "Simple index");
    Strings projects;
    for (const auto& [project, some] : by_project) {
      plan_project(root, some, place);
      projects.push_back(project);
      if (page.find(project) == nullptr) page.put({project, project + "/"});
    }
    plan_text(folder / "index.html", page.html(), true, place);
    place.pins = {index_pin(projects, variants_of(files), scrub(place.url))};
    place.facts.set("dir", without_final_slash(folder));
    places.push_back(std::move(place));
  }
}

void StaticIndex::plan(bool /*online*/) {
  if (github_ != nullptr) github_->require_public();
  make_plan();
  check_size();
}

// A site that is over the limit is not deployed, so its new links would lead nowhere.
void StaticIndex::check_size() const {
  constexpr uint64_t kPagesLimit = 1'000'000'000;
  const bool pages = http::host(settings_.url).ends_with(".github.io");
  if (github_ != nullptr || writes_.empty() || (!pages && get_env("GITHUB_ACTIONS").empty()))
    return;
  uint64_t size = tree_size(settings_.dir) - tree_size(settings_.dir / ".git");
  for (const Write& write : writes_) {
    size += write.file != nullptr ? write.file->size : write.text.size();
    if (is_file(write.path)) size -= fs::file_size(write.path);
  }
  if (size <= kPagesLimit) return;
  const std::string message = fmt::format("{} would hold {}, and GitHub Pages takes 1 GB",
                                          display_path(settings_.dir), format_size(size));
  const std::string hint = "set `files = \"github\"` to link to releases, or remove old wheels";
  if (pages) throw Error(message, hint);
  // Its own domain may or may not lead to GitHub.
  console::warning(fmt::format("{}; if it is served from there, {}", message, hint));
}

void StaticIndex::send() {
  make_dirs(settings_.dir);
  const FolderLock lock(settings_.dir);
  // Another run may have added to the pages meanwhile.
  make_plan();
  std::set<fs::path> folders;
  for (const Write& write : writes_) folders.insert(write.path.parent_path());
  for (const fs::path& folder : folders) AtomicFile::sweep(folder);
  std::ranges::stable_sort(writes_, {}, &Write::is_page);
  for (const Write& write : writes_) {
    throw_if_interrupted();
    if (write.file != nullptr) {
      copy_checked(*write.file, write.path);
    } else {
      save_file(write.path, write.text);
    }
  }
}

}  // namespace km
