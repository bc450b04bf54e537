#include "engine/breaker.hpp"

#include "engine/remote.hpp"

namespace km {
namespace {

constexpr size_t kFailuresInARow = 4;
constexpr std::chrono::seconds kLongestPause{600};

}  // namespace

bool Breaker::attempt(const std::function<void()>& request) {
  for (int tries = 0; tries < 2 && !paused(); ++tries) {
    try {
      request();
      const std::lock_guard lock(mutex_);
      in_a_row_ = 0;
      next_pause_ = kFirstPause;
      return true;
    } catch (const Interrupted&) {
      return false;
    } catch (const RemoteRefusal& error) {
      failed(error.what(), true);
    } catch (const std::exception& error) {
      failed(error.what(), false);
    }
  }
  return false;
}

bool Breaker::paused() const {
  const std::lock_guard lock(mutex_);
  return refused_ || Clock::now() < resume_at_;
}

void Breaker::failed(const std::string& cause, bool refused) {
  const std::lock_guard lock(mutex_);
  ++errors_;
  last_error_ = cause;
  refused_ = refused_ || refused;
  // Requests that were under way when the pause began do not lengthen it.
  if ((++in_a_row_ < kFailuresInARow && !refused) || Clock::now() < resume_at_) return;
  resume_at_ = Clock::now() + next_pause_;
  next_pause_ = std::min(next_pause_ * 2, kLongestPause);
  if (on_pause_) std::exchange(on_pause_, nullptr)(cause);
}

void Breaker::resume() {
  const std::lock_guard lock(mutex_);
  resume_at_ = {};
}

size_t Breaker::errors() const {
  const std::lock_guard lock(mutex_);
  return errors_;
}

std::string Breaker::last_error() const {
  const std::lock_guard lock(mutex_);
  return last_error_;
}

}  // namespace km
