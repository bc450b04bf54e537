#include "engine/work_queue.hpp"

namespace km {

WorkQueue::~WorkQueue() {
  const std::lock_guard lock(mutex_);
  closed_ = true;
  has_work_.notify_all();
}

void WorkQueue::push(std::function<void()> task) {
  const std::lock_guard lock(mutex_);
  if (closed_) return;
  tasks_.push_back(std::move(task));
  if (++unfinished_ > threads_.size() && threads_.size() < limit_) {
    threads_.emplace_back([this] { work(); });
  }
  has_work_.notify_one();
}

size_t WorkQueue::wait_briefly() {
  std::unique_lock lock(mutex_);
  idle_.wait_for(lock, std::chrono::milliseconds(100), [&] { return unfinished_ == 0; });
  return unfinished_;
}

void WorkQueue::work() {
  std::unique_lock lock(mutex_);
  while (true) {
    has_work_.wait(lock, [&] { return closed_ || !tasks_.empty(); });
    if (closed_) return;
    const std::function<void()> task = std::move(tasks_.front());
    tasks_.pop_front();
    lock.unlock();
    task();
    lock.lock();
    if (--unfinished_ == 0) idle_.notify_all();
  }
}

}  // namespace km
