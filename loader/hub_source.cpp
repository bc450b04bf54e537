// A repository's variants at one commit, from the cache where it can answer, else from the Hub.
//
// A commit's listing names every file and its hash, and is kept beside the cache. With one, the
// candidates are complete, and only the metadata of those that are considered is fetched. The
// Python client fills the same cache and keeps no listing. Its variants are then tried first, and
// the Hub is asked only if none of them is whole and fits.
#include "base/hash.hpp"
#include "hub/settings.hpp"
#include "loader/downloads.hpp"
#include "loader/failure.hpp"
#include "loader/kernels_lock.hpp"
#include "loader/source.hpp"

namespace km::loader {
namespace {

constexpr const char* kFetchFirst = "fetch it while online, with `kernmill download`";
constexpr const char* kFetchAgain = "remove that folder, to have it downloaded again";

class Repository : public std::enable_shared_from_this<Repository> {
 public:
  explicit Repository(const Request& request)
      : request_(request),
        cache_(request.cache.empty() ? hub_cache_root() : fs::absolute(request.cache),
               request.source),
        offline_(request.offline || hub_is_offline()) {}

  Source open() {
    find_commit();
    if (auto listing = cache_.read_listing(commit_)) return listed(*listing);
    // An older huggingface_hub keeps no listing.
    const bool has_snapshot = is_dir(cache_.snapshot(commit_));
    if (offline_ && !has_snapshot) not_cached("commit " + commit_);
    return offline_ || (has_snapshot && !request_.lock.empty()) ? unlisted() : ask_hub();
  }

 private:
  using Files = std::vector<HubEntry>;

  bool is_trusted() const {
    return contains(request_.trusted, "true") || contains(request_.trusted, request_.source);
  }

  // Nothing is fetched before the publisher is known to be trusted.
  HubReader& hub() {
    if (!client_) {
      auto client = std::make_unique<HubReader>(request_);
      if (!is_trusted()) {
        hub_trusts_ = client->trusts_publisher();
        cache_.write_trust(hub_trusts_);
        if (!hub_trusts_) HubReader::refuse_publisher(request_.source);
      }
      client_ = std::move(client);
    }
    return *client_;
  }

  // What `trust_remote_code` let in needs it offline too.
  void remember_trust() const {
    if (client_ && (hub_trusts_ || !cache_.read_trust())) cache_.write_trust(hub_trusts_);
  }

  void recall_trust() const {
    const std::optional<bool> trusted = cache_.read_trust();
    if (trusted == false)
      HubReader::refuse_publisher(request_.source, ", as far as the cache knows");
    if (trusted) return;
    request_.on_warning(fmt::format(
        "offline, so {}'s publisher is not checked: that was left to the client that fetched it",
        request_.source));
  }

  [[noreturn]] void not_cached(const std::string& what) const {
    throw Failure(KERNMILL_NOT_FOUND,
                  fmt::format("{} of {} is not in {}, and the Hub is offline", what,
                              request_.source, cache_.root().string()),
                  kFetchFirst);
  }

  void find_commit() {
    if (!request_.lock.empty()) {
      commit_ =
          locked_commit(request_.lock, {request_.source, request_.version, request_.revision});
      return;
    }
    if (!offline_) hub();
    if (is_git_hash(request_.revision)) {
      commit_ = request_.revision;
    } else if (!request_.revision.empty()) {
      ref_ = request_.revision;
      commit_ = offline_ ? cache_.read_ref(ref_) : hub().commit_of(ref_);
      if (commit_.empty()) not_cached("revision " + ref_);
    } else {
      choose_version(offline_ ? cached_versions() : hub().versions());
    }
    if (offline_ && !is_trusted()) recall_trust();
  }

  void choose_version(const std::map<uint64_t, std::string>& versions) {
    const uint64_t newest = versions.empty() ? 0 : versions.rbegin()->first;
    const uint64_t wanted = request_.version.value_or(newest);
    const std::string what = request_.version ? fmt::format("version {}", wanted) : "version";
    if (!versions.contains(wanted)) {
      if (offline_) not_cached(request_.version ? what : "a version");
      Strings numbers;
      for (const auto& [number, commit] : versions) numbers.push_back(std::to_string(number));
      throw Failure(KERNMILL_NOT_FOUND, fmt::format("{} has no {}", request_.source, what),
                    numbers.empty() ? "name a revision" : "it has " + join(numbers, ", "));
    }
    if (wanted < newest) {
      request_.on_warning(fmt::format("using version {} of {}, which has a {}", wanted,
                                      request_.source, fmt::format("version {}", newest)));
    }
    ref_ = fmt::format("v{}", wanted);
    commit_ = versions.at(wanted);
  }

  // The stock client writes no ref when it loads by version. A snapshot's own word for its version
  // then serves, unless another snapshot says the same.
  std::map<uint64_t, std::string> cached_versions() const {
    std::map<uint64_t, std::string> versions;
    for (const std::string& name : folder_entries(cache_.dir() / "refs")) {
      const auto number = name.starts_with('v') ? parse_number(name.substr(1)) : std::nullopt;
      if (number && !cache_.read_ref(name).empty()) versions[*number] = cache_.read_ref(name);
    }
    if (request_.version ? versions.contains(*request_.version) : !versions.empty())
      return versions;
    std::map<uint64_t, Strings> claimed;
    for (const std::string& commit : folder_entries(cache_.dir() / "snapshots")) {
      for (const std::string& variant : folder_entries(cache_.snapshot(commit) / "build")) {
        const fs::path file = cache_.snapshot(commit) / "build" / variant / "metadata.json";
        if (!is_git_hash(commit) || !is_file(file)) continue;
        if (const auto version = read_kernel_metadata(file).version)
          append_new(claimed[*version], {commit});
      }
    }
    for (const auto& [number, commits] : claimed) {
      if (commits.size() == 1) versions.emplace(number, commits[0]);
      if (commits.size() == 1 || number != request_.version) continue;
      throw Failure(KERNMILL_NOT_FOUND,
                    fmt::format("the Hub is offline, and version {} of {} is cached at commits {}",
                                number, request_.source, join(commits, " and ")),
                    "name one of them as the revision");
    }
    return versions;
  }

  Source empty_source() {
    Source source{.title = fmt::format("{} ({})", request_.source,
                                       ref_.empty() ? commit_.substr(0, 12) : ref_),
                  .commit = commit_};
    // Only now, so that a ref never leads an offline load to a commit that has no kernel.
    source.on_installed = [self = shared_from_this()] {
      if (!self->offline_ && !self->ref_.empty()) self->cache_.write_ref(self->ref_, self->commit_);
    };
    return source;
  }

  Source ask_hub() {
    const Files listing = hub().list_builds(commit_);
    cache_.write_listing(commit_, listing);
    remember_trust();
    return listed(listing);
  }

  Source listed(const Files& listing) {
    for (const HubEntry& file : listing) {
      const Strings parts = split(file.path, "/");
      if (parts.size() > 2) variants_[parts[1]].push_back(file);
    }
    Source source = empty_source();
    const auto self = shared_from_this();
    for (const auto& variant : variants_) {
      const std::string& name = variant.first;
      auto candidate = variant_candidate(name);
      if (!candidate) continue;
      candidate->metadata = [self, name] { return self->listed_metadata(name); };
      candidate->install = [self, name](const KernelMetadata& metadata) {
        return self->install(name, metadata);
      };
      candidate->needs_download = [self, name] {
        return !self->offline_ && !self->lacking(name).empty();
      };
      source.candidates.push_back(*candidate);
    }
    return source;
  }

  Source unlisted() {
    Source source = empty_source();
    const auto self = shared_from_this();
    for (const std::string& name : folder_entries(cache_.snapshot(commit_) / "build")) {
      auto candidate = variant_candidate(name);
      const fs::path file = folder(name) / "metadata.json";
      if (!candidate || !is_file(file)) continue;
      candidate->metadata = [file] { return read_kernel_metadata(file); };
      candidate->install = [self, name](const KernelMetadata& metadata) {
        self->expect_whole(name, metadata);
        return self->verify(name, metadata);
      };
      source.candidates.push_back(*candidate);
    }
    if (!offline_) source.look_further = [self] { return self->ask_hub(); };
    return source;
  }

  fs::path folder(const std::string& variant) const {
    return cache_.snapshot(commit_) / "build" / variant;
  }

  Files lacking(const std::string& variant) const {
    Files files = variants_.at(variant);
    const fs::path snapshot = cache_.snapshot(commit_);
    std::erase_if(files, [&](const HubEntry& file) { return is_file(snapshot / file.path); });
    return files;
  }

  KernelMetadata listed_metadata(const std::string& variant) {
    const Files& files = variants_.at(variant);
    const auto file =
        std::ranges::find(files, "build/" + variant + "/metadata.json", &HubEntry::path);
    if (file == files.end()) throw Misfit("has no metadata.json");
    // It vouches for the other files, and the commit for it.
    if (const fs::path linked = folder(variant) / "metadata.json"; is_file(linked)) {
      if (!file->matches(linked))
        refuse_faults(folder(variant), {"metadata.json is changed"}, kFetchAgain);
      return read_kernel_metadata(linked);
    }
    if (!file->matches(cache_.blob(*file))) {
      if (offline_) throw Misfit("is not in the cache, and the Hub is offline");
      download_blobs(request_, hub(), cache_, commit_, {*file});
    }
    return parse_kernel_metadata(read_file(cache_.blob(*file)), request_.source + "/" + file->path);
  }

  // `kernels lock` fetches metadata.json of every variant, and nothing else.
  void expect_started(const std::string& variant) const {
    if (kernel_files(folder(variant)).size() <= 1)
      throw Misfit("is not in the cache, and the Hub is offline");
  }

  // Online, what may be a part of a variant is left to a look at the Hub.
  void expect_whole(const std::string& variant, const KernelMetadata& metadata) const {
    if (offline_) return expect_started(variant);
    const auto is_there = [&](const auto& entry) { return is_file(folder(variant) / entry.first); };
    if (!metadata.digests || !std::ranges::all_of(metadata.digests->files, is_there))
      throw Misfit("may be incomplete");
  }

  Contents install(const std::string& variant, const KernelMetadata& metadata) {
    if (const Files files = lacking(variant); !files.empty()) {
      if (offline_) {
        expect_started(variant);
      } else {
        download_blobs(request_, hub(), cache_, commit_, files);
        remember_trust();
        cache_.link(commit_, "build/" + variant, files);
      }
    }
    return verify(variant, metadata);
  }

  Contents verify(const std::string& variant, const KernelMetadata& metadata) const {
    const fs::path dir = folder(variant);
    Contents contents{dir, kernel_files(dir), metadata.digests.has_value()};
    refuse_faults(dir, cache_.escapes(dir, contents.files), kFetchAgain);
    if (metadata.digests) verify_digests(dir, contents.files, *metadata.digests, kFetchAgain);
    if (!metadata.digests && variants_.contains(variant)) verify_by_listing(variant, contents);
    return contents;
  }

  void verify_by_listing(const std::string& variant, const Contents& contents) const {
    Strings faults;
    Strings extra = contents.files;
    for (const HubEntry& file : variants_.at(variant)) {
      const std::string name = file.path.substr(("build/" + variant + "/").size());
      if (std::erase(extra, name) == 0) {
        faults.push_back(name + " is missing");
      } else if (!file.matches(contents.dir / name)) {
        faults.push_back(name + " is changed");
      }
    }
    for (const std::string& name : extra) faults.push_back(name + " is not listed");
    refuse_faults(contents.dir, faults, kFetchAgain);
  }

  const Request& request_;
  HubCache cache_;
  bool offline_;
  bool hub_trusts_ = false;
  std::unique_ptr<HubReader> client_;
  std::string commit_;
  std::string ref_;  // that names the commit, if one was asked for
  std::map<std::string, Files> variants_;
};

}  // namespace

Source open_repository(const Request& request) {
  return std::make_shared<Repository>(request)->open();
}

}  // namespace km::loader
