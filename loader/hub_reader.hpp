// What the loader asks of the Hub. Thread-safe; every error is a Failure.
#pragma once

#include <atomic>
#include <chrono>
#include <map>

#include "hub/client.hpp"
#include "loader/request.hpp"

namespace km::loader {

class HubReader {
 public:
  explicit HubReader(const Request& request);

  // The Hub's answer. Throws if it gives none.
  bool trusts_publisher();
  // `detail` follows the message.
  [[noreturn]] static void refuse_publisher(const std::string& repository,
                                            const std::string& detail = {});
  // Commits, by the number of each branch `vN`.
  std::map<uint64_t, std::string> versions();
  std::string commit_of(const std::string& revision);
  // All under build/, but for bytecode.
  std::vector<HubEntry> list_builds(const std::string& commit);
  // Passes on its bytes from `offset`. `stop` cancels it.
  void download(const std::string& commit, const HubEntry& file, uint64_t offset, const Sink& sink,
                const std::atomic<bool>& stop);

 private:
  using Clock = std::chrono::steady_clock;

  // Waits for as long as the Hub asks, within reason, and holds the other threads back too.
  http::Response send(http::Request request);
  // `what` completes "the Hub has no ...".
  void expect_success(const http::Response& response, const std::string& what) const;

  const Request& request_;
  HubClient hub_;
  std::string token_;
  http::Client client_;
  std::atomic<Clock::time_point> not_before_;
};

}  // namespace km::loader
