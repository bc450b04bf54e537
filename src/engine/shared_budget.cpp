#include "engine/shared_budget.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "base/error.hpp"
#include "base/machine.hpp"
#include "base/suspension.hpp"
#include "engine/admission.hpp"

namespace km {
namespace {

// A token from the pipe is a byte.
constexpr int kOwnToken = -1;
constexpr int kNoLimit = -2;
// It holds the memory budget, and whoever locks it is next in turn.
constexpr unsigned kGateRow = 0;

struct flock range_of(unsigned row, short type = F_WRLCK) {
  struct flock range{};
  range.l_type = type;
  range.l_start = row * static_cast<off_t>(sizeof(uint64_t));
  range.l_len = sizeof(uint64_t);
  return range;
}

// Where the file system has no locks, every process has a budget of its own.
bool try_lock(const Fd& rows, unsigned row, short type = F_WRLCK) {
  const struct flock range = range_of(row, type);
  return fcntl(rows.get(), F_OFD_SETLK, &range) == 0 || (errno != EAGAIN && errno != EACCES);
}

bool is_held(const Fd& rows, unsigned row) {
  struct flock range = range_of(row);
  return fcntl(rows.get(), F_OFD_GETLK, &range) == 0 && range.l_type != F_UNLCK;
}

uint64_t read_row(const Fd& rows, unsigned row) {
  uint64_t bytes = 0;
  std::ignore = pread(rows.get(), &bytes, sizeof(bytes), range_of(row).l_start);
  return bytes;
}

void write_row(const Fd& rows, unsigned row, uint64_t bytes) {
  std::ignore = pwrite(rows.get(), &bytes, sizeof(bytes), range_of(row).l_start);
}

void poll_until(const Control& control, const std::function<bool()>& done) {
  while (!done()) {
    if (control.stop) throw Interrupted();
    throw_if_interrupted();
    usleep(10'000);
  }
}

}  // namespace

Jobserver::Jobserver(std::string_view makeflags) {
  std::string place;
  for (const std::string& word : split(makeflags, " ")) {
    if (starts_with_any(word, {"--jobserver-auth=", "--jobserver-fds="}))
      place = word.substr(word.find('=') + 1);
  }
  limits_ = !place.empty();
  // Opened anew, since others must not find their descriptor made non-blocking.
  const std::string path = place.starts_with("fifo:")
                               ? place.substr(5)
                               : "/proc/self/fd/" + place.substr(0, place.find(','));
  struct stat info{};
  if (limits_ && stat(path.c_str(), &info) == 0 && S_ISFIFO(info.st_mode))
    pipe_ = Fd(open(path.c_str(), O_RDWR | O_NONBLOCK | O_CLOEXEC));
}

std::optional<int> Jobserver::take() {
  if (!limits_) return kNoLimit;
  if (!own_token_taken_.exchange(true)) return kOwnToken;
  unsigned char token = 0;
  return pipe_ && read(pipe_.get(), &token, 1) == 1 ? std::optional<int>(token) : std::nullopt;
}

void Jobserver::give_back(int token) {
  if (token == kOwnToken) own_token_taken_ = false;
  const auto byte = static_cast<unsigned char>(token);
  if (token >= 0) std::ignore = write(pipe_.get(), &byte, 1);
}

std::optional<ActionResult> SharedBudget::run(const Action& action, const BlobStore& blobs,
                                              const fs::path& dir, Control& control) {
  struct Token {
    Jobserver& server;
    std::optional<int> value;
    ~Token() {
      if (value) server.give_back(*value);
    }
  } token{jobserver_};
  make_dirs(file_.parent_path());
  const Fd rows(open(file_.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666));
  if (!rows) throw_errno("open", file_);
  const auto freed_when_stopped = Suspendable::locks_of(rows.get());
  {
    const std::lock_guard one_of_ours(waiting_);
    poll_until(control, [&] { return (token.value = jobserver_.take()).has_value(); });
    poll_until(control, [&] { return try_lock(rows, kGateRow); });
    poll_until(control, [&] { return take_row(rows, action.memory); });
    try_lock(rows, kGateRow, F_UNLCK);
  }
  return local_runner().run(action, blobs, dir, control);
}

bool SharedBudget::has_room() const {
  const Fd rows(open(file_.c_str(), O_RDONLY | O_CLOEXEC));
  for (unsigned row = 1; row <= jobs_; ++row) {
    if (!is_held(rows, row)) return !is_held(rows, kGateRow);
  }
  return false;
}

bool SharedBudget::take_row(const Fd& rows, uint64_t memory) const {
  std::optional<unsigned> free_row;
  std::optional<uint64_t> claimed;
  for (unsigned row = 1; row <= jobs_; ++row) {
    if (is_held(rows, row)) {
      claimed = claimed.value_or(0) + read_row(rows, row);
    } else if (!free_row) {
      free_row = row;
    }
  }
  if (!claimed) write_row(rows, kGateRow, memory_.value_or(usual_memory_budget()));
  const uint64_t budget = read_row(rows, kGateRow);
  memory = std::min(memory, budget);
  // A claim is a guess, so what is really left counts too.
  if (!free_row || (claimed && (*claimed + memory > budget || memory > available_memory())))
    return false;
  write_row(rows, *free_row, memory);
  return try_lock(rows, *free_row);
}

}  // namespace km
