#include "farm/transfers.hpp"

#include <sys/epoll.h>
#include <sys/eventfd.h>

#include <array>
#include <csignal>

namespace km::farm {
namespace {

constexpr std::chrono::milliseconds kSweep{100};

}  // namespace

Transfers::Transfers()
    : poller_(epoll_create1(EPOLL_CLOEXEC)),
      bell_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)),
      multi_((curl_global_init(CURL_GLOBAL_DEFAULT), curl_multi_init()), curl_multi_cleanup) {
  if (!poller_ || !bell_ || !multi_) throw_errno("prepare", "connections to the farm");
  on_socket(nullptr, bell_.get(), CURL_POLL_IN, this, nullptr);
  curl_multi_setopt(multi_.get(), CURLMOPT_SOCKETFUNCTION, &on_socket);
  curl_multi_setopt(multi_.get(), CURLMOPT_SOCKETDATA, this);
  curl_multi_setopt(multi_.get(), CURLMOPT_TIMERFUNCTION, &on_timer);
  curl_multi_setopt(multi_.get(), CURLMOPT_TIMERDATA, this);
  // One call at a time on a connection: an upload then delays no other call, and libcurl 7.88
  // loses none.
  curl_multi_setopt(multi_.get(), CURLMOPT_PIPELINING, CURLPIPE_NOTHING);
  thread_ = std::jthread([this] { loop(); });
}

Transfers::~Transfers() {
  closing_ = true;
  eventfd_write(bell_.get(), 1);
}

CURLcode Transfers::perform(CURL* handle, std::function<bool()> abandoned) {
  std::unique_lock lock(mutex_);
  Entry& entry = arrived_[handle] = {std::move(abandoned)};
  std::future<CURLcode> done = entry.done.get_future();
  lock.unlock();
  eventfd_write(bell_.get(), 1);
  return done.get();
}

int Transfers::on_socket(CURL* /*handle*/, curl_socket_t socket, int what, void* self,
                         void* /*unused*/) {
  const int poller = static_cast<Transfers*>(self)->poller_.get();
  epoll_ctl(poller, EPOLL_CTL_DEL, socket, nullptr);
  epoll_event event{.events = ((what & CURL_POLL_IN) != 0 ? EPOLLIN : 0U) |
                              ((what & CURL_POLL_OUT) != 0 ? EPOLLOUT : 0U),
                    .data = {.fd = socket}};
  if (what != CURL_POLL_REMOVE) epoll_ctl(poller, EPOLL_CTL_ADD, socket, &event);
  return 0;
}

int Transfers::on_timer(CURLM* /*multi*/, long milliseconds, void* self) {
  static_cast<Transfers*>(self)->timer_ =
      milliseconds < 0 ? Clock::time_point::max()
                       : Clock::now() + std::chrono::milliseconds(milliseconds);
  return 0;
}

void Transfers::wait_and_act(Clock::time_point until) {
  std::array<epoll_event, 64> events{};
  const auto left = std::chrono::ceil<std::chrono::milliseconds>(until - Clock::now());
  const int count = epoll_wait(poller_.get(), events.data(), events.size(),
                               std::max(0, static_cast<int>(left.count())));
  int running = 0;
  for (int i = 0; i < count; ++i) {
    if (eventfd_t rings = 0; events[i].data.fd == bell_.get()) {
      eventfd_read(bell_.get(), &rings);
    } else {
      curl_multi_socket_action(multi_.get(), events[i].data.fd, 0, &running);
    }
  }
  if (Clock::now() < timer_) return;
  // libcurl does not tell again of a timer that it thinks is still set.
  timer_ = Clock::now() + kSweep;
  curl_multi_socket_action(multi_.get(), CURL_SOCKET_TIMEOUT, 0, &running);
}

void Transfers::finish(CURL* handle, CURLcode code) {
  curl_multi_remove_handle(multi_.get(), handle);
  active_.extract(handle).mapped().done.set_value(code);
}

void Transfers::loop() {
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, nullptr);  // SIGPIPE above all
  for (auto sweep = Clock::now(); !closing_;) {
    wait_and_act(std::min(timer_, sweep));
    int left = 0;
    while (const CURLMsg* ended = curl_multi_info_read(multi_.get(), &left))
      finish(ended->easy_handle, ended->data.result);
    if (Clock::now() >= sweep) {
      sweep = Clock::now() + kSweep;
      for (auto next = active_.begin(); next != active_.end();) {
        const auto& [handle, entry] = *next++;
        if (entry.abandoned()) finish(handle, CURLE_ABORTED_BY_CALLBACK);
      }
    }
    const std::lock_guard lock(mutex_);
    for (const auto& [handle, entry] : arrived_) curl_multi_add_handle(multi_.get(), handle);
    active_.merge(arrived_);
  }
}

}  // namespace km::farm
