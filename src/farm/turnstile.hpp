#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>

namespace km::farm {

// Lets only so many threads be at something at once.
class Turnstile {
 public:
  explicit Turnstile(size_t places) : free_(places) {}

  // Waits for a place, which is held for as long as the result.
  [[nodiscard]] std::shared_ptr<void> enter() {
    std::unique_lock lock(mutex_);
    freed_.wait(lock, [&] { return free_ > 0; });
    --free_;
    return {this, [](Turnstile* self) {
              const std::lock_guard held(self->mutex_);
              ++self->free_;
              self->freed_.notify_one();
            }};
  }

 private:
  std::mutex mutex_;
  std::condition_variable freed_;
  size_t free_;
};

}  // namespace km::farm
