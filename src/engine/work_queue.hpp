#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace km {

// Runs tasks in the order they came, on threads that are started as they are needed. A task must
// not throw. Those that have not begun when the queue is destroyed never do.
class WorkQueue {
 public:
  explicit WorkQueue(size_t threads) : limit_(threads) {}
  ~WorkQueue();

  void push(std::function<void()> task);
  // Waits a moment at most for all tasks to end, and returns how many have not.
  size_t wait_briefly();

 private:
  void work();

  size_t limit_;
  std::mutex mutex_;
  std::condition_variable has_work_;
  std::condition_variable idle_;
  std::deque<std::function<void()>> tasks_;
  size_t unfinished_ = 0;
  bool closed_ = false;
  std::vector<std::jthread> threads_;
};

}  // namespace km
