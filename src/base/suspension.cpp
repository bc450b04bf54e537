#include "base/suspension.hpp"

#include <fcntl.h>

#include <array>
#include <cerrno>
#include <csignal>

namespace km {
namespace {

// A signal handler reads it, so it never grows. Zero is a free slot.
std::array<std::atomic<int>, 2048> g_suspendable{};

void signal_groups(int number) {
  for (const std::atomic<int>& slot : g_suspendable) {
    if (const int entry = slot; entry < 0) kill(entry, number);
  }
}

void suspend(int /*number*/) {
  const int earlier_error = errno;
  // Not SIGSTOP, since a group may hold launchers, which have groups and locks of their own.
  signal_groups(SIGTSTP);
  struct flock whole{};
  whole.l_type = F_UNLCK;
  for (const std::atomic<int>& slot : g_suspendable) {
    if (const int entry = slot; entry > 0) fcntl(entry - 1, F_OFD_SETLK, &whole);
  }
  std::signal(SIGTSTP, SIG_DFL);
  std::raise(SIGTSTP);
  catch_suspension();
  signal_groups(SIGCONT);
  errno = earlier_error;
}

}  // namespace

void catch_suspension() {
  struct sigaction action{};
  if (sigaction(SIGTSTP, nullptr, &action) != 0 || action.sa_handler == SIG_IGN) return;
  action.sa_handler = suspend;
  action.sa_flags = SA_RESTART | SA_NODEFER;
  sigaction(SIGTSTP, &action, nullptr);
}

Suspendable::Suspendable(int entry) {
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
