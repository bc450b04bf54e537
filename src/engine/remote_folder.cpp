#include <cerrno>

#include "engine/blob_store.hpp"
#include "engine/remote.hpp"

namespace km {
namespace {

// Files that are used are touched, so that `cache trim` on the folder drops the others.
class FolderRemote : public Remote {
 public:
  FolderRemote(fs::path dir, bool read_only) : dir_(std::move(dir)), read_only_(read_only) {}

  std::string where() const override { return dir_; }

  bool get(const std::string& name, const Sink& sink) override {
    if (stream_file(dir_ / name, sink)) return read_only_ || touch(dir_ / name);
    if (errno != ENOENT) throw_errno("read", dir_ / name);
    if (read_only_ && !is_dir(dir_)) throw RemoteRefusal("there is no such folder");
    return false;
  }

  bool has(const std::string& name) override { return touch(dir_ / name); }

  void put(const std::string& name, std::string_view bytes) override {
    write_file(dir_ / name, bytes);
  }

 private:
  fs::path dir_;
  bool read_only_;
};

}  // namespace

std::unique_ptr<Remote> open_folder_remote(const fs::path& dir, bool read_only) {
  return std::make_unique<FolderRemote>(dir, read_only);
}

}  // namespace km
