#include "loader/downloads.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <deque>
#include <set>
#include <thread>

#include "base/process.hpp"
#include "loader/failure.hpp"

namespace km::loader {
namespace {

class Downloads {
 public:
  Downloads(const Request& request, HubReader& client, const HubCache& cache,
            const std::string& commit)
      : request_(request), client_(client), cache_(cache), commit_(commit) {}

  void run(std::vector<HubEntry> files) {
    std::ranges::sort(files, std::greater(), &HubEntry::size);
    std::set<std::string> seen;
    for (const HubEntry& file : files) {
      if (seen.insert(file.blob).second) queue_.push_back({file});
    }
    total_ = queue_.size();
    {
      std::vector<std::jthread> helpers;
      for (size_t i = 1; i < std::min<size_t>(request_.jobs, total_); ++i)
        helpers.emplace_back([this] { work(); });
      work();
    }
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  struct Job {
    HubEntry file;
    bool was_busy = false;
  };

  std::optional<Job> next() {
    const std::lock_guard lock(mutex_);
    if (queue_.empty() || stop_) return std::nullopt;
    Job job = std::move(queue_.front());
    queue_.pop_front();
    return job;
  }

  void work() try {
    while (const auto job = next()) {
      throw_if_interrupted();
      if (job->was_busy) http::pause(0.02);
      const bool done = obtain(job->file);
      const std::lock_guard lock(mutex_);
      if (!done) queue_.push_back({job->file, true});
      if (done) request_.on_progress(fmt::format("{} of {}", ++done_, count_of(total_, "file")));
    }
  } catch (...) {
    const std::lock_guard lock(mutex_);
    if (!stop_.exchange(true)) failure_ = std::current_exception();
  }

  // False if someone else is at it.
  bool obtain(const HubEntry& file) {
    const fs::path blob = cache_.blob(file);
    if (file.matches(blob)) return true;
    const fs::path lock_path = cache_.blob_lock(file);
    make_dirs(lock_path.parent_path());
    // Read-only, so that another user's lock file serves too; NFS wants it writable.
    Fd lock(open(lock_path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0664));
    if (!lock && errno == EACCES)
      lock = Fd(open(lock_path.c_str(), O_RDONLY | O_CREAT | O_CLOEXEC, 0664));
    if (!lock) throw_errno("create", lock_path);
    if (flock(lock.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) return false;
    // A second try is from the start, since the fault may lie in the part that was kept.
    if (file.matches(blob) || transfer(file, blob) || transfer(file, blob)) return true;
    throw Failure(KERNMILL_UNVERIFIED,
                  fmt::format("{} of {} arrives with other content than the Hub lists", file.path,
                              request_.source),
                  "check HF_ENDPOINT and any proxy");
  }

  // False, with nothing left behind, if the bytes are wrong.
  bool transfer(const HubEntry& file, const fs::path& blob) {
    struct TooLong {};
    const fs::path part = blob.native() + ".incomplete";
    make_dirs(part.parent_path());
    const Fd fd(open(part.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0666));
    if (!fd) throw_errno("write", part);
    uint64_t offset = lseek(fd.get(), 0, SEEK_END);
    const auto keep = [&](std::string_view piece) {
      if (offset + piece.size() > file.size) throw TooLong();
      // At an offset, not appended: where locks do not hold, two writers then write the same bytes.
      write_at(fd, offset, piece, part);
      offset += piece.size();
    };
    try {
      if (offset < file.size) client_.download(commit_, file, offset, keep, stop_);
    } catch (const TooLong&) {
      offset = 0;
    }
    if (offset != file.size || !file.matches(part)) {
      unlink(part.c_str());
      return false;
    }
    if (rename(part.c_str(), blob.c_str()) != 0 && !file.matches(blob)) throw_errno("write", blob);
    return true;
  }

  const Request& request_;
  HubReader& client_;
  const HubCache& cache_;
  const std::string& commit_;

  std::mutex mutex_;
  std::deque<Job> queue_;
  size_t total_ = 0;
  size_t done_ = 0;
  std::atomic<bool> stop_ = false;
  std::exception_ptr failure_;
};

}  // namespace

void download_blobs(const Request& request, HubReader& client, const HubCache& cache,
                    const std::string& commit, const std::vector<HubEntry>& files) {
  Downloads(request, client, cache, commit).run(files);
}

}  // namespace km::loader
