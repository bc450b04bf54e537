#include "release/publish_sdist.hpp"

#include "base/error.hpp"
#include "package/own_outputs.hpp"

namespace km {
namespace {

Strings made_by_hooks(const std::vector<DistFile>& wheels) {
  Strings made;
  for (const DistFile& file : wheels) {
    if (file.record) append(made, file.record->lineage.made);
  }
  return made;
}

fs::path unpack_sdist(const fs::path& archive, const ScratchDir& scratch) {
  fs::path unpacked = scratch.path() / "sdist";
  unpack(archive, unpacked,
         [](std::string_view name) { return std::string(name.substr(name.find('/') + 1)); });
  return unpacked;
}

// An sdist may lack what `exclude` covers, what a hook makes and the libraries that flags name.
// With an `#include MACRO`, a wheel's digest covers untracked headers too.
bool has_all_sources(Freshness& sdist) {
  const Project& project = sdist.project();
  const auto links_more = [](const BinarySpec& target) { return !target.link.flags.empty(); };
  SourceTree tree(project.root);
  return !sdist.distribution().setting("sdist").find("exclude") &&
         project.wheel.before_pack.empty() && std::ranges::none_of(project.targets, links_more) &&
         compiler_inputs(project, tree).possible.empty();
}

}  // namespace

ReleaseSdist::ReleaseSdist(Freshness& project, Release release, fs::path out, fs::path index)
    : project_(project),
      release_(std::move(release)),
      out_(std::move(out)),
      index_(std::move(index)) {}

bool ReleaseSdist::lies_in_index(const fs::path& path) const {
  return !index_.empty() && index_ != out_ && lies_in(path, index_) &&
         !lies_in(project_.project().root, index_);
}

SdistContents ReleaseSdist::contents() const {
  try {
    SdistContents contents =
        sdist_contents(project_.project(), project_.distribution(), release_, out_);
    std::erase_if(contents.entries,
                  [&](const TarEntry& entry) { return lies_in_index(entry.source); });
    return contents;
  } catch (const InputError& error) {
    throw InputError(error.what(), error.hint() + "; or publish with --no-sdist");
  }
}

fs::path ReleaseSdist::write(const fs::path& dir, const std::vector<DistFile>& wheels) const {
  auto [entries, files] = contents();
  require_tracked(files, made_by_hooks(wheels));
  return write_sdist(project_.distribution(), release_, std::move(entries), dir);
}

void ReleaseSdist::require_fresh(const fs::path& archive,
                                 const std::vector<DistFile>& wheels) const {
  SdistContents due;
  try {
    due = contents();
  } catch (const InputError&) {
    if (is_own_sdist(archive)) throw;
    return;
  }
  const Strings made = made_by_hooks(wheels);
  require_tracked(due.files, made);
  const ScratchDir scratch(temporary_folder());
  const fs::path unpacked = unpack_sdist(archive, scratch);
  const Strings names = list_files(unpacked);
  std::set<std::string> packed(names.begin(), names.end());

  // A build may have written or added to these since.
  std::set<std::string> excused(made.begin(), made.end());
  excused.emplace("kernmill.lock");
  const auto refuse = [&](const std::string& name) {
    if (excused.contains(name) || lies_in_index(project_.project().root / name)) return;
    throw Error(
        fmt::format("{} is older than the sources: {} differs", display_path(archive), name),
        "run `kernmill sdist`, or delete it");
  };
  const SourceFiles& needed = project_.sources(true).files();
  for (const TarEntry& member : due.entries) {
    const std::string& name = member.name;
    const bool generated = member.source.empty();
    // With no repository, nothing tells a new source from a log or a download.
    if (packed.erase(name) == 0 && !generated && !needed.contains(name) &&
        due.files.at(name).standing == Standing::loose) {
      continue;
    }
    if (sha256_file(unpacked / name) !=
        (generated ? sha256(member.text) : sha256_file(member.source)))
      refuse(name);
  }
  for (const std::string& name : packed) refuse(name);
}

void require_built_from(const fs::path& sdist, const std::vector<DistFile>& wheels) {
  const ScratchDir scratch(temporary_folder());
  const auto project = Freshness::of(unpack_sdist(sdist, scratch));
  if (!project || !has_all_sources(*project)) return;
  const std::string stem = DistFile::named(sdist).value().stem();
  const std::string digest = project->sources(true).digest();
  for (const DistFile& wheel : wheels) {
    if (!wheel.record || wheel.stem() != stem ||
        is_one_of(wheel.record->lineage.sources, {"", digest}))
      continue;
    throw Error(fmt::format("{} is built from other sources than {} holds",
                            display_path(wheel.path), display_path(sdist)),
                "make both again, or publish with --no-sdist");
  }
}

}  // namespace km
