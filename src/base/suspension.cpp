#include "base/suspension.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>

namespace km {
namespace {

// A signal handler reads it, so it never grows. Zero is a free slot.
std::array<std::atomic<int>, 2048> g_suspendable{};

std::atomic<pid_t> g_owner{0};

// Not blocked while its handler runs, which raises it.
void handle_with(void (*handler)(int)) {
  struct sigaction action{};
  action.sa_handler = handler;
  action.sa_flags = SA_RESTART | SA_NODEFER;
  sigaction(SIGTSTP, &action, nullptr);
}

void signal_groups(int number) {
  for (const std::atomic<int>& slot : g_suspendable) {
    if (const int entry = slot; entry < 0) kill(entry, number);
  }
}

void suspend(int /*number*/) {
  // A child that has not yet started its program has our handler.
  if (getpid() != g_owner) return;
  const int earlier_error = errno;
  // Not SIGSTOP, since a group may hold launchers, which have groups and locks of their own.
  signal_groups(SIGTSTP);
  struct flock whole{};
  whole.l_type = F_UNLCK;
  for (const std::atomic<int>& slot : g_suspendable) {
    if (const int entry = slot; entry > 0) fcntl(entry - 1, F_OFD_SETLK, &whole);
  }
  handle_with(SIG_DFL);
  std::raise(SIGTSTP);
  handle_with(suspend);
  signal_groups(SIGCONT);
  errno = earlier_error;
}

}  // namespace

void catch_suspension() {
  struct sigaction earlier{};
  if (sigaction(SIGTSTP, nullptr, &earlier) != 0 || earlier.sa_handler == SIG_IGN) return;
  g_owner = getpid();
  handle_with(suspend);
}

Suspendable::Suspendable(int entry) {
  if (entry == 0) return;
  for (std::atomic<int>& slot : g_suspendable) {
    if (int unused = 0; slot.compare_exchange_strong(unused, entry)) {
      slot_ = &slot;
      return;
    }
  }
}

Suspendable::~Suspendable() {
  if (slot_ != nullptr) *slot_ = 0;
}

}  // namespace km
