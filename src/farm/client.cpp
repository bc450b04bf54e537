#include "farm/client.hpp"

#include <random>

#include "base/console.hpp"
#include "base/hash.hpp"

namespace km::farm {
namespace {

using namespace std::chrono_literals;

constexpr unsigned kTries = 6;
constexpr std::chrono::seconds kQuickAnswer{5};
constexpr std::chrono::seconds kQuiet{10};
constexpr std::chrono::seconds kOutage{30};
constexpr const char* kGreeting = "Capabilities/GetCapabilities";

Capabilities read_capabilities(const Message& answer) {
  constexpr uint64_t kSha256 = 1;
  const Message cache = answer.message(1);
  const Message execution = answer.message(2);
  if (execution.number(2) == 0) throw Error("it is only a cache, and executes nothing");
  std::vector<uint64_t> functions = execution.numbers(5);
  if (functions.empty()) functions = {execution.number(1)};
  if (!contains(functions, kSha256) && !contains(functions, 0U))
    throw Error("it does not take SHA-256 digests");
  const uint64_t oldest = answer.message(answer.has(3) ? 3 : 4).number(1);
  if (oldest > 2) throw Error(fmt::format("it needs version {} of the API, and not 2", oldest));
  const Message newest = answer.message(5);
  Capabilities found{.output_paths = newest.number(1) != 2 || newest.number(2) >= 1};
  if (cache.number(4) > 0) found.batch_bytes = std::min(found.batch_bytes, cache.number(4));
  return found;
}

const char* advice_for(const RpcError& error, const Settings& settings) {
  if (error.is_refusal()) return "check --remote-header, --remote-cert and --remote-instance";
  if (error.fault == RpcError::Fault::none) return "check the address and --remote-instance";
  return settings.encrypted()
             ? "check the address, --remote-ca and --remote-cert; a farm without TLS is grpc://"
             : "check the address; a farm with TLS is grpcs://";
}

}  // namespace

std::string method(std::string_view service_and_name) {
  return fmt::format("build.bazel.remote.execution.v2.{}", service_and_name);
}

Client::Client(Settings settings, fs::path outage_file)
    : settings_(std::move(settings)), outage_file_(std::move(outage_file)), channel_(settings_) {
  watcher_ = std::jthread([this] { watch(); });
}

Client::~Client() {
  const std::lock_guard lock(mutex_);
  closing_ = true;
  closed_.notify_one();
}

// Waiting actions are silent, and so cannot tell a frozen farm or a cut line from a slow worker.
void Client::watch() {
  for (uint64_t received = 0;; received = channel_.received()) {
    std::unique_lock lock(mutex_);
    if (closed_.wait_for(lock, kQuiet, [&] { return closing_.load(); })) return;
    lock.unlock();
    try {
      if (received > 0 && channel_.received() == received) check_health(kLongestSilence);
    } catch (const std::exception&) {
      return;  // the build is ending
    }
  }
}

std::string Client::greet(const char* service_and_name, const Encoder& question,
                          std::chrono::seconds patience) {
  for (unsigned tries = 1;; ++tries) {
    try {
      std::string answer;
      channel_.call({method(service_and_name), question,
                     [&](std::string_view message) { answer = message; },
                     [&] { return interrupted() != 0 || closing_; }, patience});
      return answer;
    } catch (const RpcError& error) {
      if (error.fault == RpcError::Fault::silence) write_file(outage_file_, error.what());
      if (!error.may_pass() || tries == 4 || error.fault == RpcError::Fault::no_server ||
          error.fault == RpcError::Fault::silence)
        throw;
      http::pause(0.1 * tries);
    }
  }
}

void Client::shake_hands() {
  capabilities_ = read_capabilities(Message(greet(kGreeting, request(), kQuickAnswer)));
  // Some farms tell anyone their capabilities.
  greet("ContentAddressableStorage/FindMissingBlobs",
        request().item(2, Encoder().text(1, sha256(""))), kQuickAnswer);
}

void Client::connect() {
  const auto unusable = [&](const Error& error, const char* advice) {
    return Error(fmt::format("the farm {} does not work: {}", settings_.address, error.what()),
                 fmt::format("{}; `--remote none` builds here", advice));
  };
  try {
    shake_hands();
  } catch (const RpcError& error) {
    if (error.fault != RpcError::Fault::none || !error.may_pass())
      throw unusable(error, advice_for(error, settings_));
    leave_alone(error.what(), false);
  } catch (const Error& error) {
    throw unusable(error, "check the address and --remote-instance");
  }
}

void Client::connect_or_go_without() {
  std::error_code missing;
  const auto noted = fs::last_write_time(outage_file_, missing);
  if (!missing && fs::file_time_type::clock::now() - noted < kOutage)
    return leave_alone(read_text_if_any(outage_file_), true);
  try {
    shake_hands();
  } catch (const Error& error) {
    leave_alone(error.what(), true);
  }
}

void Client::leave_alone(const std::string& cause, bool for_good) {
  const std::lock_guard lock(mutex_);
  resume_at_ = for_good ? Clock::time_point::max() : Clock::now() + kOutage;
  if (std::exchange(outage_, cause).empty())
    console::warning(fmt::format("going on without the farm {}: {}", settings_.address, cause));
}

bool Client::is_reachable() const { return Clock::now() >= resume_at_.load(); }

void Client::require_reachable() const {
  if (is_reachable()) return;
  const std::lock_guard lock(mutex_);
  throw Error(outage_);
}

void Client::check_health(std::chrono::seconds patience) {
  const std::lock_guard lock(checking_);
  if (!is_reachable() || Clock::now() - checked_ < 1s) return;
  try {
    greet(kGreeting, request(), patience);
  } catch (const RpcError& error) {
    if (error.code != Code::resource_exhausted) leave_alone(error.what(), error.is_refusal());
  }
  checked_ = Clock::now();
}

void Client::call(Call call) {
  const Stop asked = std::move(call.stop);
  call.stop = [&] { return interrupted() != 0 || asked() || !is_reachable(); };
  try {
    channel_.call(call);
  } catch (const Interrupted&) {
    if (interrupted() != 0 || asked()) throw;
    const std::lock_guard lock(mutex_);
    throw Error(outage_);
  }
}

void Client::wait(const RpcError& error, unsigned tries, const Stop& stop) const {
  thread_local std::minstd_rand random(std::random_device{}());
  // Spread, so that a thousand actions do not come back together.
  const double usual =
      0.1 * (1U << std::min(tries, 7U)) * std::uniform_real_distribution(.5, 1.)(random);
  const auto until = Clock::now() + std::chrono::duration<double>(
                                        std::max(usual, std::min(error.asked_wait, 30.)));
  while (Clock::now() < until) {
    if (interrupted() != 0 || stop()) throw Interrupted();
    require_reachable();
    std::this_thread::sleep_for(100ms);
  }
}

void Client::prepare_retry(const RpcError& error, unsigned tries, const Stop& stop) {
  const bool silent = error.fault == RpcError::Fault::silence;
  const bool last = tries >= (silent ? 2 : kTries);
  if (error.is_refusal()) leave_alone(error.what(), false);
  if (error.may_pass() && (last || silent)) check_health(kQuickAnswer);
  if (!error.may_pass() || last) throw error;  // NOLINT(misc-throw-by-value-catch-by-reference)
  wait(error, tries, stop);
}

void Client::retry(const Stop& stop, const std::function<void()>& attempt) {
  for (unsigned tries = 1;; ++tries) {
    try {
      return attempt();
    } catch (const RpcError& error) {
      prepare_retry(error, tries, stop);
    }
  }
}

std::string Client::ask(const std::string& method, const Body& request, const Stop& stop) {
  std::optional<std::string> answer;
  retry(stop, [&] {
    call({method, request, [&](std::string_view message) { answer = message; }, stop});
    if (!answer) throw RpcError(Code::internal, "its answer is empty");
  });
  return *answer;
}

}  // namespace km::farm
