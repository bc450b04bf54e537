// Each action has a thread, which mostly waits. What takes memory or a core, packing before and
// storing after, only a few do at once, and one that waits keeps its trace on disk.
#include "farm/farm_runner.hpp"

#include <malloc.h>
#include <sys/resource.h>

#include <future>

#include "base/command_log.hpp"
#include "base/locks.hpp"
#include "engine/diagnostics.hpp"
#include "farm/execution.hpp"
#include "farm/parcel.hpp"
#include "farm/turnstile.hpp"
#include "preload/guest.hpp"

namespace km::farm {
namespace {

constexpr size_t kTransfersAtOnce = 16;

// An action holds a lock and a connection, and leaves an idle connection behind.
size_t allow_open_files(size_t actions, unsigned jobs) {
  const rlim_t others = 128 + rlim_t{16} * jobs;
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = std::clamp<rlim_t>(others + 3 * actions, files.rlim_cur, files.rlim_max);
  setrlimit(RLIMIT_NOFILE, &files);
  return std::clamp<size_t>((files.rlim_cur - std::min(others, files.rlim_cur)) / 3, 1, actions);
}

void save_trace(const fs::path& file, const Trace& trace) {
  const std::string_view nul("\0", 1);
  write_fields(file, {{"read", join(trace.read, nul)},
                      {"missing", join(trace.missing, nul)},
                      {"time", trace.used_file_time ? "1" : ""},
                      {"listed", trace.listed_folder ? "1" : ""}});
}

Trace load_trace(const fs::path& file) {
  const std::string_view nul("\0", 1);
  const Fields saved = read_fields(file);
  return {split(saved.at(0).value, nul), split(saved.at(1).value, nul), !saved.at(2).value.empty(),
          !saved.at(3).value.empty()};
}

class FarmRunner : public Farm {
 public:
  FarmRunner(Settings settings, Contact contact, StepCache& cache, Runner& here, unsigned jobs)
      : cache_(cache),
        room_(allow_open_files(settings.jobs, jobs)),
        client_(settings, cache.scratch_parent() / ("outage-" + sha256(settings.address))),
        cas_(client_, cache.lock_file()),
        packer_(client_, cache, here),
        connected_(contact == Contact::at_once),
        cores_(jobs),
        senders_(kTransfersAtOnce + jobs) {
    if (connected_) client_.connect();
    cache_.set_farm([this](const Strings& digests) { fetch(digests); });
  }
  ~FarmRunner() override { cache_.set_farm(nullptr); }

  std::string where() const override { return client_.settings().address; }
  size_t room() const override { return client_.is_reachable() ? room_ : 0; }
  std::chrono::seconds patience() const override { return client_.settings().patience; }

  FarmTally tally() const override {
    const std::lock_guard lock(mutex_);
    return {cached_, lost_.size(), most_in_flight_, client_.channel().sent(),
            client_.channel().received()};
  }

  std::optional<ActionResult> run(const Action& action, const BlobStore& /*blobs*/,
                                  const fs::path& dir, Control& control) override {
    constexpr unsigned kTries = 3;
    const Stop stop = [&] { return control.stop.load(); };
    connect_if_needed();
    log_command("+ on the farm:", action.argv, action.paths);
    for (unsigned tries = 1;; ++tries) {
      try {
        return receive(action, obtain(action, dir, control, tries > 1), dir, stop);
      } catch (const LostInput&) {
        return std::nullopt;
      } catch (const RpcError& error) {
        // A worker died, or a blob was evicted, which farms report in many ways.
        const bool evicted =
            error.code == Code::failed_precondition || error.code == Code::not_found;
        if (tries == kTries || error.code == Code::deadline_exceeded ||
            !(evicted || error.may_pass()))
          throw;
        control.taken_up = std::chrono::steady_clock::time_point();
        client_.wait(error, tries, stop);
      }
    }
  }

 private:
  // Not std::call_once: with the release's own unwinder, an exception through that aborts.
  void connect_if_needed() {
    const std::lock_guard lock(connecting_);
    if (!std::exchange(connected_, true)) client_.connect_or_go_without();
  }

  // With `doubt`, it relies on nothing that the farm was thought to have.
  Execution obtain(const Action& action, const fs::path& dir, Control& control, bool doubt) {
    const Stop stop = [&] { return control.stop.load(); };
    Digest digest;
    {
      const auto sending = senders_.enter();
      const Parcel parcel = pack(action, dir, control);
      digest = parcel.action;
      std::optional<Execution> found = doubt ? std::nullopt : look_up(client_, digest, stop);
      if (found && found->exit_code == 0 && is_whole(*found, stop)) return *found;
      cas_.ensure(parcel.blobs, doubt, stop);
      fs::remove_all(dir / ".parcel");
    }
    const auto flying = count_in_flight();
    const auto on_stage = [&](bool queued) {
      const std::chrono::steady_clock::time_point never;
      if (queued || control.taken_up.load() == never)
        control.taken_up = queued ? never : std::chrono::steady_clock::now();
    };
    return execute(client_, digest, on_stage, stop);
  }

  Parcel pack(const Action& action, const fs::path& dir, Control& control) {
    const auto core = cores_.enter();
    if (control.stop || interrupted() != 0) throw Interrupted();
    client_.require_reachable();
    Parcel parcel = packer_.pack(action, dir / ".parcel", control);
    if (action.traced) save_trace(dir / ".trace", std::exchange(parcel.trace, {}));
    return parcel;
  }

  // A cache may outlive the blobs that it names.
  bool is_whole(const Execution& found, const Stop& stop) {
    std::vector<Digest> digests;
    for (const auto& [name, digest] : found.files) {
      if (is_lost(digest)) return false;
      digests.push_back(digest);
    }
    return cas_.missing(digests, stop).empty();
  }

  ActionResult receive(const Action& action, const Execution& done, const fs::path& dir,
                       const Stop& stop) {
    auto receiving = receivers_.enter();
    ActionResult result{{.seconds = done.seconds}};
    for (const Blob& log : done.logs)
      result.exit.output += log.text.empty() ? cas_.read(log.digest, stop) : log.text;
    if (done.exit_code != 0) {
      const std::string log = client_.settings().without_credentials(result.exit.output);
      throw Error(
          fmt::format("it ended there with status {}: {}", done.exit_code, first_error(log)));
    }
    const auto digest_of = [&](const std::string& name) {
      if (!done.files.contains(name)) throw Error("it did not write " + name);
      return done.files.at(name);
    };
    const Strings& inspected = action.portable->inspected;
    for (const std::string& name : inspected) cas_.download(digest_of(name), dir / name, stop);
    for (const std::string& name : action.outputs) {
      if (contains(inspected, name)) continue;
      const Digest digest = digest_of(name);
      // Once bitten, it is fetched while this step can still run here.
      if (is_lost(digest)) {
        cas_.download(digest, dir / name, stop);
      } else {
        cache_.blobs().note_on_farm(digest.hash, digest.size);
        result.elsewhere[name] = digest.hash;
      }
    }
    if (action.traced) show_other_files(cas_.read(digest_of(guest::kListing), stop), dir);
    receiving.reset();
    result.turn = cores_.enter();
    if (action.traced) result.trace = load_trace(dir / ".trace");
    const std::lock_guard lock(mutex_);
    cached_ += done.cached ? 1 : 0;
    return result;
  }

  // As empty ones, for an `inspect` that looks at what the programs have left.
  static void show_other_files(std::string_view listing, const fs::path& dir) {
    for (const std::string_view name : lines(listing)) {
      if (!name.starts_with('.') && !has(name, "/") && !fs::exists(dir / name))
        write_file(dir / name, "");
    }
  }

  void fetch(const Strings& digests) {
    connect_if_needed();
    const ScratchDir scratch(cache_.scratch_parent());
    std::atomic<size_t> next = 0;
    std::vector<std::future<void>> fetchers;
    while (fetchers.size() < std::min(digests.size(), kTransfersAtOnce)) {
      fetchers.push_back(std::async(std::launch::async, [&] {
        for (size_t i = 0; (i = next++) < digests.size();)
          fetch(digests[i], scratch.path() / std::to_string(i));
      }));
    }
    for (std::future<void>& fetcher : fetchers) fetcher.get();
  }

  void fetch(const std::string& hash, const fs::path& file) {
    // Several steps may need it at once.
    const NamedLock lock(cache_.lock_file(), "download " + hash);
    const std::optional<uint64_t> size = cache_.blobs().size_on_farm(hash);
    if (!size || cache_.blobs().check(hash)) return;
    try {
      cas_.download({hash, *size}, file, [] { return false; });
    } catch (const Error&) {
      const std::lock_guard held(mutex_);
      lost_.insert(hash);
      return;
    }
    cache_.blobs().put(file);
    fs::remove(file);
  }

  bool is_lost(const Digest& digest) const {
    const std::lock_guard lock(mutex_);
    return lost_.contains(digest.hash);
  }

  std::shared_ptr<void> count_in_flight() {
    const std::lock_guard lock(mutex_);
    most_in_flight_ = std::max(most_in_flight_, ++in_flight_);
    return {this, [](FarmRunner* self) { --self->in_flight_; }};
  }

  StepCache& cache_;
  size_t room_;
  Client client_;
  Cas cas_;
  Packer packer_;
  std::mutex connecting_;
  bool connected_;  // under that
  Turnstile cores_;
  Turnstile senders_;
  Turnstile receivers_{kTransfersAtOnce};
  std::atomic<size_t> in_flight_{0};

  mutable std::mutex mutex_;
  std::set<std::string> lost_;
  size_t cached_ = 0;
  size_t most_in_flight_ = 0;
};

}  // namespace

std::unique_ptr<Farm> open_farm(Settings settings, Contact contact, StepCache& cache, Runner& here,
                                unsigned jobs) {
  // Or each thread's heap would keep the large buffers of the cuts, long after they are freed.
  mallopt(M_MMAP_THRESHOLD, 1 << 20);
  return std::make_unique<FarmRunner>(std::move(settings), contact, cache, here, jobs);
}

}  // namespace km::farm
