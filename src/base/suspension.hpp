// Ctrl-Z stops only our own process group, and a stopped process keeps its locks.
#pragma once

#include <sys/types.h>

#include <atomic>

namespace km {

// From now on, SIGTSTP also acts on what a `Suspendable` names.
void catch_suspension();

class Suspendable {
 public:
  // It stops and goes on with us.
  static Suspendable process_group(pid_t leader) { return Suspendable(-leader); }
  // All its locks are given up for good, so that no other process waits for a stopped one.
  // With -1, it does nothing.
  static Suspendable locks_of(int fd) { return Suspendable(fd + 1); }

  Suspendable(const Suspendable&) = delete;
  Suspendable& operator=(const Suspendable&) = delete;
  ~Suspendable();

 private:
  explicit Suspendable(int entry);

  std::atomic<int>* slot_ = nullptr;
};

}  // namespace km
