#include "engine/runner.hpp"

#include <fcntl.h>
#include <unistd.h>

#include "base/command_log.hpp"
#include "base/machine.hpp"

namespace km {
namespace {

// Some tools end with status 0 on a full disk, and leave their output cut short. Another
// step may have freed space by then, so each looks before it frees any, and all heed what it saw.
std::atomic<size_t> g_disk_fillings{0};

// Turns each link on the way to `file` into a folder of links, so that writing the file cannot
// reach through a mount.
void detach(fs::path dir, const fs::path& file) {
  for (const fs::path& part : file.parent_path()) {
    dir /= part;
    if (!fs::is_symlink(dir)) continue;
    const fs::path real = fs::canonical(dir);
    fs::remove(dir);
    make_dirs(dir);
    for (const auto& entry : fs::directory_iterator(real)) {
      fs::create_symlink(entry.path(), dir / entry.path().filename());
    }
  }
}

class LocalRunner : public Runner {
 public:
  std::optional<ActionResult> run(const Action& action, const BlobStore& blobs, const fs::path& dir,
                                  Control& control) override {
    if (!lay_out(action, blobs, dir)) return std::nullopt;
    const size_t fillings = g_disk_fillings;
    Command command{.argv = action.argv, .env = action.env, .cwd = dir, .on_tick = [&](pid_t pid) {
                      control.memory = tree_memory(pid);
                      return !control.stop;
                    }};
    if (action.huge_pages) use_huge_pages(*command.env);
    std::optional<Tracer> tracer;
    if (action.traced) tracer.emplace(*command.env);
    log_command("+", action.argv, action.paths);
    const Exit exit = km::run(command);
    look_for_full_disk(dir, exit.ok() ? "" : exit.output);
    if (g_disk_fillings != fillings && !control.stop) {
      errno = ENOSPC;
      throw_errno("write in", dir.parent_path().parent_path());
    }
    return ActionResult{exit, tracer ? tracer->read() : Trace()};
  }
};

}  // namespace

Runner& local_runner() {
  static LocalRunner runner;
  return runner;
}

// Tries every input, so that one pass finds all the damaged ones.
bool lay_out(const Action& action, const BlobStore& blobs, const fs::path& dir) {
  for (const Mount& mount : action.paths.mounts) {
    if (!mount.hidden) fs::create_directory_symlink(mount.dir, dir / mount.name);
  }
  Strings stored;
  for (const Action::File& input : action.inputs) {
    if (!input.text) stored.push_back(input.digest);
  }
  blobs.prefetch(stored);
  bool complete = true;
  for (const Action::File& input : action.inputs) {
    detach(dir, input.name);
    if (input.text) {
      write_file(dir / input.name, *input.text);
    } else if (!blobs.restore(input.digest, dir / input.name)) {
      complete = false;
    }
  }
  return complete;
}

bool blames_disk(std::string_view log) {
  return std::ranges::any_of(lines(log), [](std::string_view line) {
    return !line.starts_with(' ') && has_any(line, {"No space left", "quota exceeded"});
  });
}

void look_for_full_disk(const fs::path& dir, std::string_view log) {
  static const std::string kProbe(16 << 10, '?');
  const fs::path path = dir / ".room";
  const Fd probe(open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666));
  const bool full = probe ? write(probe.get(), kProbe.data(), kProbe.size()) != std::ssize(kProbe)
                          : errno == ENOSPC || errno == EDQUOT;
  if (full || blames_disk(log)) ++g_disk_fillings;
  unlink(path.c_str());
}

}  // namespace km
