#include <cerrno>
#include <future>
#include <thread>

#include "engine/blob_store.hpp"
#include "engine/remote.hpp"

namespace km {
namespace {

// Nothing ends a system call on a hung mount. So `job` runs on a thread that can be left behind,
// and must own all that it uses. Each call of its argument is progress, and goes on to `sink`.
// Nothing if there is none for `seconds`.
std::optional<bool> unless_hung(unsigned seconds, const Sink& sink,
                                std::function<bool(const Sink&)> job) {
  struct Watch {
    std::mutex mutex;
    bool moved = false;
    bool given_up = false;
  };
  const auto watch = std::make_shared<Watch>();
  std::packaged_task<bool()> task([watch, &sink, job = std::move(job)] {
    return job([&](std::string_view piece) {
      const std::lock_guard lock(watch->mutex);
      if (watch->given_up) throw Error("nobody waits for it");
      if (sink) sink(piece);
      watch->moved = true;
    });
  });
  std::future<bool> result = task.get_future();
  std::thread(std::move(task)).detach();
  while (result.wait_for(std::chrono::seconds(seconds)) == std::future_status::timeout) {
    const std::lock_guard lock(watch->mutex);
    watch->given_up = !std::exchange(watch->moved, false);
    if (watch->given_up) return std::nullopt;
  }
  return result.get();
}

// Files that are used are touched, so that `cache trim` on the folder drops the others.
class FolderRemote : public Remote {
 public:
  FolderRemote(fs::path dir, bool read_only, unsigned timeout)
      : dir_(std::move(dir)), read_only_(read_only), timeout_(timeout) {}

  std::string where() const override { return dir_; }

  bool get(const std::string& name, const Sink& sink) override {
    return in_time(sink, [dir = dir_, name, read_only = read_only_](const Sink& progress) {
      if (stream_file(dir / name, progress)) return read_only || touch(dir / name);
      if (errno != ENOENT) throw_errno("read", dir / name);
      if (read_only && !is_dir(dir)) throw RemoteRefusal("there is no such folder");
      return false;
    });
  }

  bool has(const std::string& name) override {
    return in_time({}, [path = dir_ / name](const Sink&) { return touch(path); });
  }

  void put(const std::string& name, std::string_view bytes) override {
    in_time({}, [path = dir_ / name, all = std::string(bytes)](const Sink& progress) {
      constexpr size_t kPiece = size_t{1} << 16;
      AtomicFile file(path);
      for (size_t at = 0; at < all.size(); at += kPiece) {
        file.write(std::string_view(all).substr(at, kPiece));
        progress({});
      }
      file.commit();
      return true;
    });
  }

 private:
  bool in_time(const Sink& sink, std::function<bool(const Sink&)> job) const {
    if (const auto result = unless_hung(timeout_, sink, std::move(job))) return *result;
    throw Error(fmt::format("the folder gives no answer for {} s", timeout_));
  }

  fs::path dir_;
  bool read_only_;
  unsigned timeout_;
};

}  // namespace

std::unique_ptr<Remote> open_folder_remote(const fs::path& dir, bool read_only, unsigned timeout) {
  // A file answers at once.
  if (unless_hung(1, {}, [dir](const Sink&) { return is_file(dir); }).value_or(false)) {
    throw InputError(fmt::format("the shared cache {} is a file", dir.string()),
                     "name a folder, https://HOST/PATH or s3://BUCKET/PREFIX");
  }
  return std::make_unique<FolderRemote>(dir, read_only, timeout);
}

}  // namespace km
